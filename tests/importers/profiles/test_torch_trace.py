"""Reading PyTorch profiler traces, and splitting their steps."""

import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from profiler_traces import (
    ALLREDUCE,
    LOADER,
    REAL_TRACES,
    event,
    kernel,
    message,
    needs_real_traces,
    step,
    trace,
    training_step,
)
from pytest import approx

from twin import InputError
from twin.core.text import InputFile
from twin.importers.profiles.torch_trace import read_trace
from twin.study.inspect import inspect

SHARES = {"compute": 0.5, "communication": 0.2, "copy": 0.04, "data_wait": 0.2, "host": 0.06}
# In their order of precedence.
EVENT_KINDS = {
    "compute": ("kernel", "gemm"),
    "communication": ("kernel", ALLREDUCE),
    "copy": ("gpu_memcpy", "Memcpy DtoD"),
    "data_wait": ("user_annotation", LOADER),
}


@pytest.fixture
def figures(write):
    return lambda events, **header: inspect(write("trace.json", trace(events, **header)))


def test_a_step_worked_out_on_paper(figures):
    found = figures(training_step(), rank=3)
    assert found["shares"] == approx(SHARES)
    assert (found["steps"], found["mean_step_s"]) == (1, approx(0.1))
    assert (found["gpu"], found["rank"], found["world_size"]) == ("NVIDIA H100 80GB HBM3", 3, 8)


@given(st.lists(st.tuples(st.sampled_from(list(EVENT_KINDS)), *[st.integers(-9, 49)] * 2)))
def test_the_split_equals_a_count_of_each_millisecond(drawn):
    spans = [("compute", 7, 8), *((name, *sorted(ends)) for name, *ends in drawn)]
    events = [event(*EVENT_KINDS[name], start, end) for name, start, end in spans]
    text = json.dumps(trace([step(2, 20, 40), *events, step(1, 0, 20)]))
    counted = dict.fromkeys(SHARES, 0)
    for time_ms in range(40):
        active = {name for name, start, end in spans if start <= time_ms < end}
        counted[next((name for name in EVENT_KINDS if name in active), "host")] += 1 / 40
    assert read_trace(InputFile(Path("a pipe"), text)).shares == approx(counted)


def with_old_categories(text):
    old_names = {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "gpu_memset": "Memset"}
    for new, old in (old_names | {"user_annotation": "Operator"}).items():
        text = text.replace(f'"{new}"', f'"{old}"')
    return text


@pytest.mark.parametrize(
    "saved",
    [
        with_old_categories,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=2).replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text)["traceEvents"]),
        lambda text: json.dumps(dict(reversed(json.loads(text).items()))),
        lambda text: text.encode().replace(b"gemm", b"ge\xff\x01mm"),
        lambda text: text.replace("ncclDev", "void rcclGeneric"),
        lambda text: text.replace("gemm", "FuncClamp"),
    ],
)
def test_every_form_of_a_trace_gives_the_same_split(write, saved):
    path = write("trace", saved(json.dumps(trace(training_step()))))
    assert inspect(path)["shares"] == approx(SHARES)


def test_no_event_is_lost_or_repeated_between_the_pieces_of_a_long_file(figures):
    draw = random.Random(1)
    events = [step(1, 0, 20_000)]
    for index in range(5000):
        # Each looks like the end of an event, or is longer than a piece.
        args = draw.choice([{"list": [{"a": 1}, {"b": 2}]}, {"text": "}, {" * 9}, {}])
        if index == 2500:
            args = {"text": "x" * 400_000}
        events += [event("kernel", "gemm", 4 * index, 4 * index + 1, args)]
        events += [message("allreduce", 1, at_ms=index)]
    found = figures(events)
    assert found["shares"]["compute"] == approx(0.25, abs=1e-9)
    assert found["collective_bytes"] == {"allreduce": 4 * 5000}


def test_steps_that_are_repeated_on_the_gpu_do_not_count(figures):
    found = figures([*training_step(), event("gpu_user_annotation", "ProfilerStep#1", 30, 140)])
    assert (found["steps"], found["mean_step_s"]) == (1, approx(0.1))


@pytest.mark.parametrize("world_size", [8.0, "8"])
def test_a_world_size_may_be_spelled_in_other_ways(figures, world_size):
    assert figures(training_step(), world_size=world_size)["world_size"] == 8


def test_what_the_trace_does_not_say_is_null(write):
    found = inspect(write("trace.json", {"traceEvents": training_step()}))
    assert found["gpu"] is found["rank"] is found["world_size"] is found["straggler"] is None


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        (kernel(0, 30, device=1), "2 GPUs"),
        (kernel(100, 150), "works on for 50 ms"),
    ],
)
def test_work_that_is_left_out_gets_a_warning(figures, extra, warning):
    found = figures([*training_step(), extra])
    assert found["shares"] == approx(SHARES)
    assert warning in found["warnings"][0]


def test_a_last_step_that_the_end_of_the_loop_cut_off_gets_a_warning(figures):
    [warning] = figures([*training_step(), step(2, 100, 101)])["warnings"]
    assert "only 1 ms, against 100 ms" in warning


def test_message_sizes_are_those_of_whole_arrays_in_one_step(figures):
    annotation = {"Input Dims": [[10, 10]], "Input type": ["c10::BFloat16"]}
    old = [
        event("user_annotation", f"nccl:{name}", 1, 2, annotation)
        for name in ("all_reduce", "_all_gather_base", "all_reduce_barrier", "broadcast")
    ]
    new = [
        message("allreduce", 300),
        message("allreduce", 999, group_size=2),
        message("allreduce", 999, at_ms=-5),
        message("_allgather_base", 10, out_elements=80),
        message("_reduce_scatter_base", 80, out_elements=10),
    ]
    two_steps = [*training_step(), step(2, 100, 200)]
    assert figures(two_steps + old)["collective_bytes"] == {"allreduce": 100, "all_gather": 800}
    sizes = {"allreduce": 600, "all_gather": 160, "reduce_scatter": 160}
    assert figures(two_steps + old + new)["collective_bytes"] == sizes


def write_ranks(write, data_waits_ms):
    """Each rank loads, computes for 50 ms, and is in the all-reduce until all have ended it."""
    for rank, wait_ms in enumerate(data_waits_ms):
        events = [
            step(1, 0, 100),
            event("user_annotation", LOADER, 0, wait_ms),
            kernel(wait_ms, wait_ms + 50),
            kernel(wait_ms + 50, 100, ALLREDUCE),
        ]
        path = write(f"{9 - rank}.json", trace(events, rank, world_size=4))
    return path.parent


def test_the_straggler_is_the_rank_that_the_others_wait_for(write):
    found = inspect(write_ranks(write, [10, 10, 40, 10]))
    assert [each["rank"] for each in found["ranks"]] == [0, 1, 2, 3]
    assert found["shares"]["data_wait"] == approx(0.175)
    assert (found["straggler"], found["straggler_cause"]) == (2, "data_wait")
    assert found["straggler_wait_s"] == approx(0.03)


def test_equal_ranks_have_no_straggler(write):
    assert inspect(write_ranks(write, [10, 10, 10.2, 10]))["straggler"] is None


def test_a_folder_of_several_jobs_or_of_none_is_refused(write, tmp_path):
    write("config.json", {"layers": 2})
    with pytest.raises(InputError, match="no profiler trace"):
        inspect(tmp_path)
    assert "config.json" in inspect(write_ranks(write, [10, 10]))["warnings"][0]
    write("other.json", trace(training_step(), world_size=8))
    with pytest.raises(InputError, match="different jobs"):
        inspect(tmp_path)


GOOD = json.dumps(trace(training_step()), indent=1)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (trace([step(1, 0, 9)]), "no GPU events.\n.*ProfilerActivity.CUDA"),
        (trace([kernel(0, 9)]), r"no steps.*\n.*prof.step\(\)"),
        (trace([step(1, 0, 9), kernel(10, 20)]), "no kernel computes"),
        (trace([step(1, 0, 9), kernel(0, 9) | {"dur": None}]), '"gemm" has no usable ts'),
        (GOOD[:-200], r"at line \d+, .*cut short"),
        (GOOD + GOOD, "more text follows"),
        (gzip.compress(GOOD.encode())[:-30], "gzip file is damaged"),
    ],
    ids=["cpu", "steps", "outside", "duration", "short", "twice", "gzip"],
)
def test_an_unusable_trace_is_refused_with_its_cause(write, content, said):
    with pytest.raises(InputError, match=f"trace.json: .*{said}"):
        inspect(write("trace.json", content))


@needs_real_traces
def test_a_real_traces_messages_add_up_to_its_models_parameters():
    """ResNet-18 has 11,689,512 parameters, here of two bytes each."""
    found = inspect(REAL_TRACES / "resnet-mi300x-rank0-of-8.json.gz")
    assert found["collective_bytes"] == {"allreduce": 2 * 11_689_512}

"""Small synthetic PyTorch profiler traces. Times are given in milliseconds."""

from pathlib import Path

import pytest

REAL_TRACES = Path(__file__).parents[2] / "shared/data/profiles"
needs_real_traces = pytest.mark.skipif(not REAL_TRACES.is_dir(), reason="needs the public traces")

CLOCK_US = 1_700_000_000_000
ALLREDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
WORKERS = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def event(category, name, start_ms, end_ms, args=None):
    times = {"ts": CLOCK_US + 1000 * start_ms, "dur": 1000 * (end_ms - start_ms)}
    return {"ph": "X", "cat": category, "name": name, **times, "args": args or {}}


def step(number, start_ms, end_ms):
    return event("user_annotation", f"ProfilerStep#{number}", start_ms, end_ms)


def kernel(start_ms, end_ms, name="gemm", device=0):
    return event("kernel", name, start_ms, end_ms, {"device": device})


def message(name, elements, group_size=8, at_ms=1, out_elements=None):
    """A collective of four-byte numbers, as newer versions of PyTorch record it."""
    sizes = {"In msg nelems": elements, "Out msg nelems": out_elements or elements}
    args = {"Collective name": name, "dtype": "Float", "Group size": group_size, **sizes}
    return event("cpu_op", "record_param_comms", at_ms, at_ms, args)


def trace(events, rank=0, world_size=8, gpu="NVIDIA H100 80GB HBM3", gpus_in_node=8):
    return {
        "schemaVersion": 1,
        "deviceProperties": [{"id": index, "name": gpu} for index in range(gpus_in_node)],
        "distributedInfo": {"backend": "nccl", "rank": rank, "world_size": world_size},
        "traceEvents": events,
    }


def training_step(loader=LOADER):
    """100 ms: 20 for data, 4 of copies, 6 for the host, 50 of compute, 20 of communication.

    Another 10 ms of communication run beside compute. Of the copies, 3 ms bring the batch.
    """
    return [
        step(1, 0, 100),
        event("user_annotation", loader, 0, 21),
        event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 20, 23),
        event("gpu_memset", "Memset (Device)", 23, 24),
        kernel(30, 80),
        kernel(70, 100, ALLREDUCE),
    ]

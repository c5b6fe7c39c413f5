"""The time and memory that `twin inspect` takes for a synthetic profiler trace of 1 GB.

Usage: python benchmarks/profile_reading.py
"""

import json
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

from scale import run_command
from yardstick import show

TRACE_BYTES = 10**9
KERNELS_PER_STEP = 2000
LAUNCH_GAP_US = 20


def _event(category: str, name: str, start_us: float, length_us: float, **args: object) -> str:
    event = {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7}
    return json.dumps(event | {"ts": start_us, "dur": length_us, "args": args})


def _usual(start_us: float) -> list[str]:
    """A kernel with the operator, the launch and the arrows that PyTorch records for it."""
    shapes = {"Input Dims": [[32, 1024], [1024, 4096]], "Input type": ["float", "float"]}
    kernel = "void at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<float> >"
    arrow = {"id": 1, "pid": 0, "tid": 7, "ts": start_us, "cat": "ac2g", "name": "ac2g"}
    return [
        _event("cpu_op", "aten::mm", start_us, 9.5, **shapes),
        _event("cuda_runtime", "cudaLaunchKernel", start_us + 1, 4.25, cbid=211, correlation=1),
        json.dumps(arrow | {"ph": "s"}),
        json.dumps(arrow | {"ph": "f"}),
        _event("kernel", kernel, start_us + 5, 12.5, device=0, stream=7, grid=[128, 1, 1]),
    ]


def _only_kernels(start_us: float) -> list[str]:
    """The worst case: every event is short, and must be kept."""
    return [_event("kernel", "gemm", start_us, 12.5, device=0)]


def _write_trace(path: Path, events_of_kernel: Callable[[float], list[str]]) -> None:
    step_us = KERNELS_PER_STEP * LAUNCH_GAP_US
    with path.open("w") as file:
        file.write('{"traceEvents": [{}')
        for step in count():
            start_us = 1.7e12 + step * step_us
            events = [_event("user_annotation", f"ProfilerStep#{step}", start_us, step_us)]
            for kernel in range(KERNELS_PER_STEP):
                events += events_of_kernel(start_us + kernel * LAUNCH_GAP_US)
            file.writelines(f",\n{event}" for event in events)
            if file.tell() >= TRACE_BYTES:
                break
        file.write("]}")


def main() -> None:
    for name, events_of_kernel in (("usual events", _usual), ("only kernels", _only_kernels)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            _write_trace(path, events_of_kernel)
            usage = run_command("inspect", path)
        show(f"1 GB of {name}", usage.cpu_s, "s", target=60)
        show(f"1 GB of {name}, peak memory", usage.peak_mb, "MB", target=500)


if __name__ == "__main__":
    main()

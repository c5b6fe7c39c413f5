"""Readers of PyTorch profiler traces. Start at `torch_trace.py`."""

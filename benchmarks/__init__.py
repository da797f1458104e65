"""Measurements against peers. Each module runs with `python -m benchmarks.NAME`."""

"""Reproduce both papers: `python -m benchmarks.reproduce`."""

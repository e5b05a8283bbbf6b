"""Speed and error beside the peers: ``python -m benchmarks``."""

"""What the loss is worth on real graphs. Run ``python -m benchmarks.graphs --help``."""

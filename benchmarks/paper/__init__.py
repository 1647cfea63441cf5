"""The experiments of Lim et al. (2024). Run ``python -m benchmarks.paper --help``."""

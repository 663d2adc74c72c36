"""Benchmarks. `make bench` runs them, and docs/performance.md tells how they measure."""

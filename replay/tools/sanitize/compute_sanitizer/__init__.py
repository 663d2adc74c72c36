"""Replays CUDA launches under NVIDIA's compute-sanitizer, which sees inside kernels."""

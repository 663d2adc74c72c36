"""Writes CUDA's part of a reproducer."""

"""Replays CUDA: one command at a time, in one context, with memory at the recorded addresses."""

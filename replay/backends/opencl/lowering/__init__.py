"""Decides what to do for each recorded call, once for the live replay and the C reproducer."""

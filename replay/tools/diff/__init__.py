"""Finds the first launch whose outputs differ between two runs."""

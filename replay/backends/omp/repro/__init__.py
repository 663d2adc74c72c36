"""Writes OpenMP's calls as C."""

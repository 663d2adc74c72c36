"""Reduces a trace to what its fault needs."""

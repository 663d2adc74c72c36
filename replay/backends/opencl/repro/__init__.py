"""Writes OpenCL's calls as C."""

"""Looks inside OpenCL kernels, by running some launches on Oclgrind."""

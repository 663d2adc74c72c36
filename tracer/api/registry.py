"""The APIs that offtrace records."""

from offtrace.tracer.api.opencl import OPENCL

APIS = (OPENCL,)

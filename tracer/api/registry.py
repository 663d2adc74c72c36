"""The APIs that offtrace records."""

from offtrace.tracer.api.clmath import CLMATH
from offtrace.tracer.api.omp import OMP
from offtrace.tracer.api.opencl import OPENCL

APIS = (OPENCL, OMP, CLMATH)

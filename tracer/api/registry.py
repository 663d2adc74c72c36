"""The APIs that offtrace records."""

from offtrace.tracer.api import notes
from offtrace.tracer.api.clmath import CLMATH
from offtrace.tracer.api.cuda import CUDA
from offtrace.tracer.api.cuda import notes as cuda_notes
from offtrace.tracer.api.omp import OMP
from offtrace.tracer.api.omp import notes as omp_notes
from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.api.opencl import notes as opencl_notes

APIS = (OPENCL, OMP, CLMATH, CUDA)
NOTES = (*notes.KINDS, *opencl_notes.KINDS, *omp_notes.KINDS, *cuda_notes.KINDS)

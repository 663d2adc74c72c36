"""One line builds a program in a loop, and one call fails."""

import contextlib

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
values = np.zeros(1000, "f")
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
for step in range(2):
    source = f"kernel void add(global float *x) {{ x[get_global_id(0)] += {step}; }}"
    kernel = cl.Program(context, source).build(cache_dir=False).add  # slow
    kernel(queue, values.shape, None, buffer)
with contextlib.suppress(cl.Error):
    kernel(queue, values.shape, (64,), buffer)  # fails
cl.enqueue_copy(queue, values, buffer)

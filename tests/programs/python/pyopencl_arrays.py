"""Array arithmetic in PyOpenCL, whose wheel brings its own loader."""

import numpy as np
import pyopencl as cl
import pyopencl.array

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
values = np.arange(10_000, dtype=np.int32)
doubled = pyopencl.array.to_device(queue, values) * 2
assert (doubled.get() == values * 2).all()
print((doubled + doubled).get().sum())

"""XLA's autotuning, whose timing kernel waits for the host."""

import os

import jax
import numpy as np

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = ".1"  # other programs share the GPU
compiled = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum(0))
print(np.asarray(compiled(np.random.rand(256, 256).astype("f"))).sum())

"""Thrust and cuFFT, which launches a kernel that no public call returned."""

import cupy
import numpy as np

x = cupy.asarray(np.random.rand(1 << 16).astype("f"))
print(cupy.sort(x * 2).get().sum() + abs(cupy.fft.fft(x)).get().sum())

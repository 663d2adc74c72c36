"""A Triton kernel whose second launch stores far outside of its tensor."""

import contextlib

import torch
import triton
import triton.language as tl


@triton.jit
def spread(source, target, stride, size: tl.constexpr):
    at = tl.arange(0, size).to(tl.int64)
    tl.store(target + at * stride, tl.load(source + at))  # inside


x = torch.randn(128).cuda()
y = torch.zeros_like(x)
spread[(1,)](x, y, 1, 128)
spread[(1,)](x, y, 1 << 30, 128)  # fault
with contextlib.suppress(RuntimeError):
    print((y * 2).sum().item())

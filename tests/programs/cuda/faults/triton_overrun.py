"""A Triton kernel with no mask, which stores past the end of its tensor."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, size: tl.constexpr):
    at = tl.arange(0, size)
    tl.store(target + at, 2 * tl.load(source + at))  # inside


x = torch.randn(128).cuda()
y = torch.empty(100, device="cuda")
double[(1,)](x, y, 128)  # fault
print((y @ y).item())

"""The forward pass is finite, and the gradient of a root at zero is not."""

import torch

x = torch.randn(256, 256).relu().cuda().requires_grad_()
(x.sqrt() * 3).sum().backward()
print(x.grad.sum().item())

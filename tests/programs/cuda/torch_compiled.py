"""A kernel that Triton generates."""

import torch

compiled = torch.compile(lambda x: (x.sin() * 2 + 1).sum(1))
print(compiled(torch.randn(256, 256).cuda()).cpu().sum())

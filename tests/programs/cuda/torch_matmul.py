"""cuBLAS in two precisions."""

import torch

a = torch.randn(512, 512).cuda()
print((a @ a).softmax(1).cpu().sum() + (a.bfloat16() @ a.bfloat16()).float().cpu().sum())

"""Makes a NaN in the 16-bit type that is named, among launches that make none."""

import sys

import torch

x = torch.randn(256, 256).to("cuda", getattr(torch, sys.argv[1]))
y = (x @ x).softmax(1) - 0.5
y = y.log()  # fault
print((y @ x).sum().item())

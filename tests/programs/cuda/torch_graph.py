"""A captured graph, whose input changes before it is launched."""

import torch

x = torch.randn(64, 64).cuda()
y, graph = x @ x, torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = (x @ x).relu()
x.mul_(2)
graph.replay()
print(y.cpu().sum())

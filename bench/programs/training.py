"""Trains a small transformer: `training.py [profiled]`.

For each line of its input, it runs that many steps and prints the seconds of each.
"""

import contextlib
import sys
import time

import torch

layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).cuda()
optimizer = torch.optim.AdamW(model.parameters())


def step():
    start = time.perf_counter()
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(torch.randn(8, 64, 256).cuda()).float().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    return time.perf_counter() - start


with torch.profiler.profile() if sys.argv[1:] else contextlib.nullcontext():
    for line in sys.stdin:
        print(*(step() for _ in range(int(line))), flush=True)

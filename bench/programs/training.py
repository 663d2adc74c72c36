"""Trains a small transformer: `training.py STEPS [profiled]`. Prints a step's median seconds."""

import contextlib
import statistics
import sys
import time

import torch

steps, is_profiled = int(sys.argv[1]), len(sys.argv) > 2
layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).cuda()
optimizer = torch.optim.AdamW(model.parameters())
times = []
with torch.profiler.profile() if is_profiled else contextlib.nullcontext():
    for _ in range(steps):
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(torch.randn(8, 64, 256).cuda()).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
print(statistics.median(times))

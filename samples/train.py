"""Trains a small transformer for three steps. With `nan`, one layer takes a negative root."""

import sys

import torch


class Head(torch.nn.Module):
    def forward(self, x):
        spread = x.float().square()
        if "nan" in sys.argv:
            spread = spread - 1
        return (spread + 1e-6).sqrt().mean()


layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
model = torch.nn.Sequential(torch.nn.TransformerEncoder(layer, 2), Head()).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(3):
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(torch.randn(8, 64, 256).cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}")

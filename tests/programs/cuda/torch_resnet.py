"""cuDNN."""

import torch
import torchvision

with torch.no_grad():
    model = torchvision.models.resnet18().cuda().eval()
    print(model(torch.randn(4, 3, 224, 224).cuda()).cpu().sum())

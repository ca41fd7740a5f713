"""Trains a small residual network on the CPU, where oneDNN generates its kernels at run time.

training.py says how to drive it.
"""

import torch
from torch import nn
from training import serve

CLASSES, CHANNELS, SIDE, BATCH = 10, 32, 32, 16


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.norm = nn.BatchNorm2d(CHANNELS)

    def forward(self, images):
        return torch.relu(images + self.norm(self.convolution(images)))


if __name__ == "__main__":
    model = nn.Sequential(
        nn.Conv2d(3, CHANNELS, 3, padding=1),
        Block(),
        nn.MaxPool2d(2),
        Block(),
        Block(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(CHANNELS, CLASSES),
    )
    serve(model, torch.randn(BATCH, 3, SIDE, SIDE), torch.randint(CLASSES, (BATCH,)))

"""Trains a small transformer on the CPU. training.py says how to drive it."""

import torch
from torch import nn
from training import serve

WORDS, WIDTH, LENGTH, BATCH = 1000, 128, 64, 8


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        return self.head(self.encoder(self.embedding(tokens))).flatten(0, 1)


if __name__ == "__main__":
    serve(
        Transformer(),
        torch.randint(WORDS, (BATCH, LENGTH)),
        torch.randint(WORDS, (BATCH * LENGTH,)),
    )

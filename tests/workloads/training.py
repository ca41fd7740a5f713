"""The loop that the training workloads share.

It prints "ready" after warming up. Each line of input then sets what it does, and is echoed once
it does: "parallel" trains on two threads, "serial" on one, and "pause" not at all.
"""

import select
import sys

import torch


def step(model, optimizer, inputs, targets):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(inputs), targets)
    loss.backward()
    optimizer.step()


def train(*job):
    while not select.select([sys.stdin], [], [], 0)[0]:
        step(*job)


def train_parallel(*job):
    torch.set_num_threads(2)
    train(*job)


def train_serial(*job):
    torch.set_num_threads(1)
    train(*job)


def serve(model, inputs, targets):
    job = (model, torch.optim.AdamW(model.parameters(), lr=1e-4), inputs, targets)
    torch.set_num_threads(2)
    step(*job)
    print("ready", flush=True)
    for line in sys.stdin:
        command = line.strip()
        print(command, flush=True)
        if command != "pause":
            {"parallel": train_parallel, "serial": train_serial}[command](*job)

"""One rank of a real PyTorch DistributedDataParallel job: a small transformer on random tokens.

RANK, WORLD_SIZE and LOCAL_RANK say which. Each step prints a line of JSON with its Unix times.
"""

import argparse
import json
import os
import select
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[2] / "agent/inject/python"))
import lockstep

VOCABULARY, WIDTH, TOKENS, BATCH = 512, 128, 64, 8


def make_model():
    layer = nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=4 * WIDTH, batch_first=True)
    return nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH),
        nn.TransformerEncoder(layer, num_layers=2),
        nn.Linear(WIDTH, VOCABULARY),
    )


def load_batch(device):
    tokens = torch.randint(VOCABULARY, (BATCH, TOKENS + 1)).to(device)
    return tokens[:, :-1], tokens[:, 1:]


def train_step(model, optimizer, device):
    inputs, targets = load_batch(device)
    loss = nn.functional.cross_entropy(model(inputs).transpose(1, 2), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def count_words(seconds):
    """What slows one rank down."""
    until, words = time.thread_time() + seconds, 0
    while time.thread_time() < until:
        words += sum(len(str(number)) for number in range(1000))
    return words


def agree_to_stop():
    """Whether any rank's standard input has a line or has ended."""
    votes = torch.tensor(len(select.select([sys.stdin], [], [], 0)[0]))
    dist.all_reduce(votes)
    return bool(votes)


def train(options, device):
    model = nn.parallel.DistributedDataParallel(make_model().to(device))
    optimizer = torch.optim.AdamW(model.parameters())
    step = 0
    while step < options.steps if options.steps else not agree_to_stop():
        start_ns = time.time_ns()
        if dist.get_rank() == options.slow_rank:
            count_words(options.delay)
        loss = train_step(model, optimizer, device)
        record = {"step": step, "start_ns": start_ns, "end_ns": time.time_ns(), "loss": loss}
        if not options.quiet:
            print(json.dumps(record), flush=True)
        lockstep.step()
        step += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rendezvous", default="env://", help="such as file:///tmp/new-file")
    parser.add_argument("--steps", type=int, default=0, help="0: until standard input ends")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--slow-rank", type=int, help="this rank is late in every step")
    parser.add_argument("--delay", type=float, default=0.1, help="by so many CPU seconds")
    parser.add_argument("--quiet", action="store_true")
    options = parser.parse_args()

    torch.set_num_threads(1)
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    backend, device = "gloo", torch.device("cpu")
    if options.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
        if torch.cuda.device_count() >= size:  # NCCL does not let ranks share a GPU
            backend = "cpu:gloo,cuda:nccl"
    dist.init_process_group(backend, init_method=options.rendezvous, rank=rank, world_size=size)
    train(options, device)
    dist.barrier()
    dist.destroy_process_group()
    if options.device == "cpu":
        # Gloo's threads live on, and one that wants the GIL while Python shuts down aborts.
        os._exit(0)


if __name__ == "__main__":
    main()

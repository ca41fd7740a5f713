"""ddp.py with a real DataLoader. Rank 1 has the fault that the file in FAULT_FILE names."""

import os
import signal
import time
from pathlib import Path

import ddp
import torch

FAULT_FILE = Path(os.environ["FAULT_FILE"])


def has_fault(name):
    return os.environ["RANK"] == "1" and FAULT_FILE.read_text() == name


class Tokens(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if has_fault("data_loader"):
                time.sleep(0.15)
            yield torch.randint(ddp.VOCABULARY, (ddp.BATCH, ddp.TOKENS + 1))


def check_tokens():
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        sum(range(3000))


def load_batch(_device):
    tokens = next(batches)
    if has_fault("python_function"):
        check_tokens()
    if has_fault("rank_missing"):
        signal.pause()
    return tokens[:, :-1], tokens[:, 1:]


batches = iter(torch.utils.data.DataLoader(Tokens(), batch_size=None))
ddp.load_batch = load_batch
ddp.main()

"""Makes each of Gloo's collectives once, on two ranks, when a line comes."""

import os
import sys

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
dist.init_process_group("gloo", init_method=sys.argv[1], rank=rank, world_size=2)
second = dist.new_group([0, 1])
print("ready", flush=True)
sys.stdin.readline()


def pair(count):
    return [torch.zeros(count), torch.zeros(count)]


dist.all_reduce(torch.zeros(3, 4, dtype=torch.float64))
dist.all_reduce(torch.tensor(1), group=second)
dist.broadcast(torch.zeros(5, dtype=torch.bfloat16), 0)
dist.all_gather(pair(6), torch.zeros(6))
dist.reduce(torch.zeros(7), 0)
dist.gather(torch.zeros(8), None if rank else pair(8))
dist.scatter(torch.zeros(9), None if rank else pair(9))
dist.all_to_all_single(torch.zeros(20), torch.zeros(20))
(dist.recv if rank else dist.send)(torch.zeros(11), 1 - rank)
dist.barrier()
dist.destroy_process_group()
os._exit(0)  # ddp.py says why

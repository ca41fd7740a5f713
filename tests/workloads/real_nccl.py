"""Calls each function of a real libnccl with no GPU. Every call fails, but is made as nccl.h says.

It prints "ready" once the library is loaded, and then waits for a line.
"""

import ctypes
import sys
from ctypes import c_size_t, c_void_p

FLOAT16, FLOAT64, BFLOAT16, SUM, MAXIMUM = 6, 8, 9, 0, 2
RANK, SIZE = 3, 8

nccl = ctypes.CDLL(sys.argv[1])
print("ready", flush=True)
rank_offset = int(sys.stdin.readline())
# NCCL refuses it for its missing magic number, after a probe has read it.
fake = (ctypes.c_int * (1 << 20))()
fake[rank_offset // 4], fake[rank_offset // 4 + 1] = RANK, SIZE
comm, stream, buffer = c_void_p(ctypes.addressof(fake)), c_void_p(2), c_void_p(64)

results = [
    nccl.ncclAllReduce(buffer, buffer, c_size_t(5 << 32), FLOAT16, MAXIMUM, comm, stream),
    nccl.ncclAllGather(buffer, buffer, c_size_t(101), FLOAT64, comm, stream),
    nccl.ncclReduceScatter(buffer, buffer, c_size_t(102), BFLOAT16, SUM, comm, stream),
    nccl.ncclBroadcast(buffer, buffer, c_size_t(103), FLOAT16, 1, comm, stream),
    nccl.ncclBcast(buffer, c_size_t(104), FLOAT16, 2, comm, stream),
    nccl.ncclReduce(buffer, buffer, c_size_t(105), FLOAT16, MAXIMUM, 4, comm, stream),
    nccl.ncclAlltoAll(buffer, buffer, c_size_t(106), FLOAT16, comm, stream),
    nccl.ncclGather(buffer, buffer, c_size_t(107), FLOAT16, 5, comm, stream),
    nccl.ncclScatter(buffer, buffer, c_size_t(108), FLOAT16, 6, comm, stream),
    nccl.pncclSend(buffer, c_size_t(109), FLOAT16, 7, comm, stream),
    nccl.ncclRecv(buffer, c_size_t(110), FLOAT16, 0, comm, stream),
]
assert all(results), results

"""Triton reads a kernel's source from its file, so it has one of its own."""

import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def scale_and_shift(source, target, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    tl.store(target + offsets, tl.load(source + offsets, mask=inside) * 2 + 1, mask=inside)


def launch(source, target):
    count = source.numel()
    scale_and_shift[(triton.cdiv(count, BLOCK),)](source, target, count, BLOCK=BLOCK)

"""Simulated training jobs, as the messages that their agents would have sent."""

import json
import random

from .batches import MS, START_NS, batch, event, total

WINDOW_NS = 10_000 * MS
MAIN = "_start;Py_RunMain;<module> (/src/train.py:212);Trainer.fit (/src/trainer.py:88)"
STEP = f"{MAIN};Trainer.step (/src/trainer.py:131)"
FORWARD = f"{STEP};Transformer.forward (/src/model.py:204);Block.forward (/src/model.py:141)"
ATTENTION = f"{FORWARD};Attention.forward (/src/model.py:77)"
MLP = f"{FORWARD};Mlp.forward (/src/model.py:112)"
BACKWARD = f"{MAIN};Trainer.step (/src/trainer.py:135);backward (/torch/_tensor.py:581)"
OPTIMIZER = f"{MAIN};Trainer.step (/src/trainer.py:139);AdamW.step (/torch/optim/adamw.py:220)"
REDUCE = (
    f"{MAIN};Trainer.step (/src/trainer.py:137)"
    ";all_reduce (/torch/distributed/distributed_c10d.py:2501)"
)
PREPARE = f"{MAIN};Trainer.step (/src/trainer.py:128);prepare_batch (/src/data.py:54)"
CULPRIT = "retokenize (/src/data.py:97)"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
# Each kernel's launching line, operator and share of a step's compute.
KERNELS = {
    "flash_fwd_kernel<128, 64>": (ATTENTION, "at::native::flash_attention", 0.16),
    "sm90_xmma_gemm_bf16_tn": (MLP, "at::native::linear;cublasGemmEx", 0.24),
    "flash_bwd_kernel<128, 64>": (BACKWARD, "at::native::flash_attention_backward", 0.22),
    "sm90_xmma_gemm_bf16_nt": (BACKWARD, "at::native::mm;cublasGemmEx", 0.3),
    "multi_tensor_apply_kernel": (OPTIMIZER, "at::native::_fused_adamw", 0.08),
}


def rank_window(rank, ranks, step_ns, delay_ns, culprit, idle, noise):
    """Every step takes `delay_ns` longer: in `culprit` if this rank has one, else in waiting."""
    who = {"rank": rank, "pid": 1000 + rank, "world_size": ranks}
    steps = WINDOW_NS / (step_ns + delay_ns)
    waited_ns = step_ns * 0.12 + (0 if culprit else delay_ns)
    busy_ns = step_ns * (0.88 - idle)

    def spent(kind, stack, per_step_ns, **fields):
        ns = steps * per_step_ns * noise.uniform(0.97, 1.03)
        count = max(round(ns / (10 * MS)), 1)
        return total(kind, stack, count, duration_ns=ns, seen_ns=round(ns / 50), **who | fields)

    items = [
        total(
            "step",
            "",
            round(steps),
            duration_ns=round(steps) * (step_ns + delay_ns) * noise.uniform(0.99, 1.01),
            **who,
        ),
        total("gpu_window", "", 5, seen_ns=WINDOW_NS // 50, duration_ns=WINDOW_NS, **who),
        spent("blocked", f"{REDUCE};c10d::Work::wait;futex_wait_[k]", waited_ns),
        spent("sample", f"{REDUCE};c10d::allreduce", step_ns * 0.01),
        spent("kernel", REDUCE, waited_ns, name=ALL_REDUCE),
        spent("sample", f"{PREPARE};at::native::copy_;memcpy", step_ns * (idle + 0.02)),
        spent("copy", PREPARE, step_ns * 0.02, name="Memcpy HtoD (Pinned -> Device)"),
    ]
    group = {"backend": "nccl", "communicator": "world", "size": ranks, "rank": rank}
    calls = {"name": "AllReduce", "detail": json.dumps(group), "bytes": round(steps) << 30}
    calls |= {"duration_ns": steps * waited_ns, "seen_ns": round(steps * waited_ns)} | who
    items += [total(kind, "", round(steps), **calls) for kind in ("collective", "transfer")]
    for name, (line, operator, share) in KERNELS.items():
        items += [
            spent("sample", f"{line};{operator};cuLaunchKernel", busy_ns * share * 0.6),
            spent(
                "sample", f"{line};{operator};at::empty;c10::cuda::malloc", busy_ns * share * 0.25
            ),
            spent("sample", f"{line};_PyObject_Malloc;handle_mm_fault_[k]", busy_ns * share * 0.1),
            spent("launch", f"{line};{operator}", busy_ns * share, name="cuLaunchKernel"),
            spent("kernel", line, busy_ns * share, name=name),
        ]
    if culprit and delay_ns:
        items.append(spent("sample", f"{PREPARE};{culprit};PyUnicode_Split", delay_ns))
    return items


def job(name, ranks=8, windows=12, *, straggler=None, since=0, culprit=CULPRIT, **options):
    """From window `since` on, rank `straggler` spends a third of a step more in `culprit`."""
    start_ns, step_ns = options.get("start_ns", START_NS), options.get("step_ns", 420 * MS)
    idle, noise, batches = options.get("idle", 0.04), random.Random(1), []
    for window in range(windows):
        delay_ns = step_ns / 3 if straggler is not None and window >= since else 0
        for first in range(0, ranks, 8):
            items = []
            for rank in range(first, min(first + 8, ranks)):
                own = culprit if rank == straggler else None
                items += rank_window(rank, ranks, step_ns, delay_ns, own, idle, noise)
            node = f"{options.get('node', 'gpu-')}{first // 8:02}"
            batches.append(batch(name, items, node=node, start_ns=start_ns + window * WINDOW_NS))
    return batches


def capture(name, capture_id, ranks=4, steps=3, *, layers=4, straggler=None, start_ns=START_NS):
    """Steps of 100 ms, in which the others wait 25 ms for the straggler."""
    items = []
    for rank in range(ranks):
        who = {"rank": rank, "pid": 1000 + rank, "world_size": ranks}
        for step in range(steps):
            at = step * 100 * MS + (27 if rank == straggler else 2) * MS
            items.append(event("step", step * 100 * MS, 100 * MS, number=step + 1, **who))
            work = [
                (k, line, round(share * 60 * MS / layers))
                for k, (line, _, share) in KERNELS.items()
            ] * layers
            for kernel, line, ns in [*work, (ALL_REDUCE, REDUCE, 0)]:
                ns = ns or (step * 100 + 99) * MS - at
                ids = {"correlation": len(items), "stream": 20 if kernel == ALL_REDUCE else 7} | who
                items.append(event("launch", at - 20_000, 8000, line, name="cuLaunchKernel", **ids))
                items.append(event("kernel", at, ns, line, name=kernel, **ids))
                at += ns
    times = {"start_ns": start_ns, "end_ns": start_ns + steps * 100 * MS}
    return [batch(name, items, node="gpu-00", capture=capture_id, **times)]

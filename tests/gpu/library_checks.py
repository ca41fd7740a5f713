"""Checks that play the agent through the library's ring, and so need no privilege."""

from compare import compare, kernels, require_same_work
from rig import call_all, rings
from verdicts import require

TICKS = 200
CLOCK_SLACK_NS = 1_000_000_000


def require_sound(worker, work):
    require(not worker.ring.losses, f"the library lost records: {worker.ring.losses}")
    orphans = [item["name"][:100] for item in work if item["launch_ns"] is None]
    require(not orphans, f"{len(orphans)} of {len(work)} records join no launch: {orphans[:1]}")


def against_reference(rig, workload):
    """The same workload twice: under the reference with no library, and under the library."""
    size = min(rig.devices, 2) if workload == "nccl" else 1
    plain = [rig.spawn(group="plain", rank=rank, size=size) for rank in range(size)]
    injected = [rig.spawn("on-demand", rank=rank, size=size) for rank in range(size)]
    call_all([worker.ready() for worker in plain + injected], "prepare", workload)
    rig.figures["ranks"] = size

    call_all(plain, "run")
    call_all(plain, "start_profiler")
    call_all(plain, "run")
    references = call_all(plain, "stop_profiler")

    call_all(injected, "run")
    for worker in injected:
        worker.start_tracing()
    spans = call_all(injected, "run")
    for worker, reference, span in zip(injected, references, spans, strict=True):
        work = worker.stop_tracing()
        compare(work, reference, rig.figures)
        require_sound(worker, work)
        start_ns, end_ns = span["monotonic"]
        require(
            all(start_ns - CLOCK_SLACK_NS < w["start_ns"] < end_ns + CLOCK_SLACK_NS for w in work),
            "device times are not on the monotonic clock",
        )
        delays = [item["start_ns"] - item["launch_ns"] for item in work]
        rig.figures["least_launch_delay_us"] = min(delays) / 1000
    for worker in plain + injected:
        worker.process.stdin.close()  # all at once, since ranks may wait for each other
    for worker in plain + injected:
        worker.finish()


def repeated_sessions(rig):
    """Switching CUPTI on and off, and finalising it, must not lose or misjoin a graph's kernels."""
    worker = rig.spawn("sampled").ready()
    worker.call("prepare", "graphs")
    first = None
    for number, purpose in enumerate(2 * [rings.WINDOW, rings.WINDOW, rings.CAPTURE], 1):
        worker.start_tracing(purpose)
        worker.call("run")
        work = worker.stop_tracing()
        first = first or work
        rig.figures |= {"sessions": number, "kernels_in_last": len(kernels(work))}
        require(kernels(work), f"session {number} saw no kernel")
        require_same_work(work, first)
        require_sound(worker, work)
        worker.call("run")
    worker.finish()


def profile_ticks(rig, worker, figure):
    worker.call("start_profiler")
    worker.call("tick", TICKS)
    rig.figures[figure] = len(kernels(worker.call("stop_profiler")))
    return rig.figures[figure]


def require_all(count, who):
    require(count == TICKS, f"{who} saw {count} of {TICKS} kernels")


def profiler_first(rig):
    """A session that begins inside the other profiler's must leave that one whole."""
    worker = rig.spawn("on-demand").ready()
    worker.call("start_profiler")
    worker.call("tick", TICKS // 2)
    rig.figures["library_state"] = worker.lease()
    worker.call("tick", TICKS // 4)
    worker.stop_tracing()
    worker.call("tick", TICKS // 4)
    rig.figures["profiler_kernels"] = len(kernels(worker.call("stop_profiler")))
    require_all(rig.figures["profiler_kernels"], "the profiler")
    rig.figures["library_state_afterwards"] = worker.lease()
    worker.call("tick", TICKS)
    rig.figures["library_kernels_afterwards"] = len(kernels(worker.stop_tracing()))
    require_all(profile_ticks(rig, worker, "profiler_kernels_again"), "a second profile")
    worker.finish()


def library_first(rig):
    """In a collision either side may lose records, but the job lives and a later profile works."""
    worker = rig.spawn("sampled").ready()
    worker.start_tracing(rings.WINDOW)
    profile_ticks(rig, worker, "profiler_kernels_in_collision")
    rig.figures["library_kernels_in_collision"] = len(kernels(worker.stop_tracing()))
    require_all(profile_ticks(rig, worker, "profiler_kernels_afterwards"), "a later profile")
    worker.finish()


def profiler_afterwards(rig, purpose):
    """A session that has ended leaves CUPTI to the next profiler."""
    worker = rig.spawn("sampled").ready()
    worker.start_tracing(purpose)
    worker.call("tick", TICKS)
    require_all(len(kernels(worker.stop_tracing())), "the library")
    require_all(profile_ticks(rig, worker, "profiler_kernels"), "the profiler")
    worker.finish()

"""Reads Chrome traces in Kineto's shape: torch.profiler's and our own."""

KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "memset"}


def slices(trace, unix_span=None):
    """The complete events; with a span, those that start inside it."""
    base_ns = int(trace.get("baseTimeNanoseconds", 0))
    for event in trace["traceEvents"]:
        if event.get("ph") == "X" and (
            not unix_span or unix_span[0] <= base_ns + int(event["ts"] * 1000) <= unix_span[1]
        ):
            yield event


def device_work(trace, unix_span=None):
    work = []
    for event in slices(trace, unix_span):
        if kind := KINDS.get(str(event.get("cat")).lower()):
            args = event.get("args", {})
            shape = [*args.get("grid", []), *args.get("block", [])]
            work.append(
                {
                    "kind": kind,
                    "name": event["name"],
                    "shape": shape if kind == "kernel" else [args.get("bytes")],
                    "duration_ns": round(event["dur"] * 1000),
                    "correlation": args.get("correlation"),
                    "stack": args.get("stack", ""),
                }
            )
    return work

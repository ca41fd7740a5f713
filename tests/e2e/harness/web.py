"""`lockstep ui`, and plain requests to it or to a collector."""

import json
import urllib.parse
import urllib.request

from .paths import BIN
from .waiting import PATIENCE_S


class Site:
    def __init__(self, url, token=None):
        self.url, self.token = url.rstrip("/"), token

    def open(self, route, body=None, **parameters):
        """A route is under /api/v1 unless it starts with a slash. A body makes it a POST."""
        path = route if route.startswith("/") else f"/api/v1/{route}"
        query = urllib.parse.urlencode({k.replace("_", "-"): v for k, v in parameters.items()})
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}{path}?{query}", data, headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(request, timeout=PATIENCE_S)

    def get(self, route, **parameters):
        with self.open(route, **parameters) as reply:
            return reply.read()

    def json(self, route, **parameters):
        return json.loads(self.get(route, **parameters))

    def view(self, view="", **parameters):
        """The address of one of the page's views."""
        return f"{self.url}/#/{view}?{urllib.parse.urlencode(parameters)}"


def start_ui(lab, *arguments, program=BIN / "lockstep", **options):
    ui = lab.spawn(program, "ui", "--data", lab.data, *arguments, cgroup=None, **options)
    return Site(ui.wait_for_output(r"(http://\S+)\n")[1])


def kineto_trace(folder):
    """A file to import: one step of 10 ms, with kernels at its start and end that fill 40%."""
    events = [{"cat": "user_annotation", "name": "ProfilerStep#1", "ts": 1000, "dur": 10_000}]
    for number, start in enumerate((1000, 9000), 1):
        ids = {"correlation": number, "stream": 7, "device": 0}
        events += [
            {
                "cat": "cuda_runtime",
                "name": "cudaLaunchKernel",
                "ts": start - 9,
                "dur": 5,
                "args": ids,
            },
            {
                "cat": "kernel",
                "name": "gemm",
                "ts": start,
                "dur": 2000,
                "pid": 0,
                "tid": 7,
                "args": ids,
            },
        ]
    trace = {
        "baseTimeNanoseconds": 1_600_000_000 * 10**9,
        "traceEvents": [{"ph": "X", "pid": 50, "tid": 50} | event for event in events],
    }
    path = folder / "rank0.json"
    path.write_text(json.dumps(trace))
    return path

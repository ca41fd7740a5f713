"""A client of the collector's HTTP API."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from ._library import encode

Result = TypeVar("Result")

DEFAULT_PATIENCE_S = 120.0
# A collector that restarts is back by then. One that was never there must not hold up an exit.
UNREACHABLE_S = 10.0
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.1, 1.0


class CollectorError(Exception):
    pass


class NotFound(CollectorError):
    """It may only be too early."""


class Unreachable(CollectorError):
    pass


def _find_url() -> str:
    folder = os.environ.get("LOCKSTEP_RUN_DATA")
    url = os.environ.get("LOCKSTEP_COLLECTOR")
    if url and not folder:
        return url if "://" in url else f"http://{url}"
    folder = folder or os.environ.get("LOCKSTEP_DATA")
    if not folder:
        raise CollectorError("no collector is known; set LOCKSTEP_COLLECTOR or LOCKSTEP_DATA")
    try:
        return Path(folder, "collector.url").read_text().strip()
    except OSError as error:
        raise Unreachable(f"no collector runs on {folder} ({error.strerror})") from error


def _explain(refusal: urllib.error.HTTPError) -> CollectorError:
    try:
        with refusal:
            text = str(json.load(refusal)["error"])
    except (OSError, ValueError, LookupError, TypeError):
        text = str(refusal)
    if refusal.code == http.client.NOT_FOUND:
        return NotFound(text)
    return Unreachable(text) if refusal.code > 500 else CollectorError(text)


class Collector:
    """All of its waiting shares one deadline."""

    def __init__(self) -> None:
        self._patience_s = float(os.environ.get("LOCKSTEP_FETCH_TIMEOUT") or DEFAULT_PATIENCE_S)
        self._deadline = time.monotonic() + self._patience_s

    def open(self, route: str, **parameters: object) -> IO[bytes]:
        """Parameters that are None are left out."""
        url = _find_url().rstrip("/")
        query = {
            k.replace("_", "-"): encode(str(v)) for k, v in parameters.items() if v is not None
        }
        request = urllib.request.Request(f"{url}/api/v1/{route}?{urllib.parse.urlencode(query)}")
        if token := os.environ.get("LOCKSTEP_TOKEN"):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        handlers: list[urllib.request.BaseHandler] = []
        if urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1"):
            handlers.append(urllib.request.ProxyHandler({}))
        if authority := os.environ.get("LOCKSTEP_CA_FILE"):
            context = ssl.create_default_context(cafile=authority)
            handlers.append(urllib.request.HTTPSHandler(context=context))
        try:
            opener = urllib.request.build_opener(*handlers)
            reply: IO[bytes] = opener.open(request, timeout=self._patience_s)
        except urllib.error.HTTPError as refusal:
            raise _explain(refusal) from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"cannot reach {url}: {getattr(error, 'reason', error)}") from error
        return reply

    def read(self, route: str, **parameters: object) -> bytes:
        with self.open(route, **parameters) as reply:
            return reply.read()

    def read_json(self, route: str, **parameters: object) -> Any:
        return json.loads(self.read(route, **parameters))

    def persist(self, attempt: Callable[[], Result]) -> Result:
        """Repeats the attempt while it raises NotFound, and for a while if Unreachable."""
        pause_s, reached = FIRST_PAUSE_S, time.monotonic()
        while True:
            try:
                return attempt()
            except (NotFound, Unreachable) as error:
                now = time.monotonic()
                reached = now if isinstance(error, NotFound) else reached
                if now >= min(self._deadline, reached + UNREACHABLE_S):
                    raise
            time.sleep(pause_s)
            pause_s = min(1.5 * pause_s, LONGEST_PAUSE_S)

"""Reads a service's health and metrics endpoints."""

import re
import urllib.error
import urllib.request

from .waiting import PATIENCE_S


class Endpoint:
    def __init__(self, service):
        self.service = service
        self.url = service.wait_for_output(r"metrics at (\S+)/metrics")[1]

    def get(self, path):
        """The status and the body."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.url + path, timeout=PATIENCE_S) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def values(self):
        """From each series, written as in the text, to its value."""
        lines = re.findall(r"^([a-z].*) (\S+)$", self.get("/metrics")[1], re.M)
        return {series: float(value) for series, value in lines}

    def wait_for(self, series, condition):
        def holds():
            value = self.values().get(series)
            return value is not None and condition(value)

        self.service.wait_for(holds, f"a value of {series}")

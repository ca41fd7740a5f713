"""Stands between an agent and the real API server, so that a test can cut or spoil its watch."""

import http.client
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from isolation import NODE_ADDRESS


class Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway, path = self.server, self.path
        token = self.headers["Authorization"]
        with gateway.lock:
            if gateway.down:
                return
            gateway.connections.append(self.connection)
            if "watch=" in path and not gateway.expiries:
                path = gateway.expired_watch or path
        upstream = http.client.HTTPSConnection(NODE_ADDRESS, context=gateway.trust)
        with suppress(OSError, http.client.HTTPException):
            upstream.request("GET", path, headers={"Authorization": token})
            response = upstream.getresponse()
            gateway.requests.append((self.path, token.split()[1], response.status))
            self.send_response(response.status)
            self.end_headers()
            while data := response.read1():
                gateway.expiries += b'"reason":"Expired"' in data
                self.wfile.write(data)
        upstream.close()

    def log_message(self, *_):
        pass


class Gateway(ThreadingHTTPServer):
    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.trust = ssl.create_default_context(cafile=authority.certificate)
        self.trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.lock = threading.Lock()
        self.connections, self.requests = [], []
        self.down, self.expired_watch = False, None
        self.expiries = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self, *, down=False, expired_watch=None):
        """Ends every open request. Watches go to `expired_watch` until one has expired."""
        with self.lock:
            self.down, self.expired_watch = down, expired_watch
            while self.connections:
                with suppress(OSError):
                    self.connections.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut(down=True)
        self.shutdown()
        self.server_close()

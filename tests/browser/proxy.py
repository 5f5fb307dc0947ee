"""A proxy with a prefix, as JupyterHub has. It can be cut, as a tunnel is.

Set ``TILEDSEG_LAG`` to delay each request by a random time, of up to so many seconds.
"""

import http.client
import http.server
import os
import random
import threading
import time

PREFIX = "/user/someone/proxy/7"
LAG = float(os.environ.get("TILEDSEG_LAG", 0))


class Proxy(http.server.ThreadingHTTPServer):
    """With `loses_answers`, changes arrive but their answers do not.

    While `passes_states` is clear, the page hears of no new state.
    """

    def __init__(self, viewer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.is_cut = self.loses_answers = False
        self.passes_states = threading.Event()
        self.passes_states.set()
        self.lead_to(viewer)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def lead_to(self, viewer):
        self.target = viewer.port
        self.address = f"http://127.0.0.1:{self.server_port}{PREFIX}/?token={viewer.token}"

    def handle_error(self, request, client_address):
        """The page drops requests that it no longer needs, and a server may be gone."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.is_cut:
            return
        if not self.path.startswith(PREFIX):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(random.uniform(0, LAG))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.target)
        upstream.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        if self.server.loses_answers and body:
            return
        if "api/state" in self.path:
            self.server.passes_states.wait()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass

"""Held compiles, and a stand-in for a daemon of another release, for the tests of the client."""

import contextlib
import http.server
import socketserver
import struct
import threading

from daemon_tools import eventually


def held_job(sandbox):
    """Waits until `hloc jobs` shows a job that a worker has."""

    def held():
        return [job for job in sandbox.json("hloc", "jobs")["jobs"] if job["worker_pid"]]

    return eventually(held)[0]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(fields):
    """A protobuf message, from field numbers and their values."""
    wire = b""
    for number, value in fields.items():
        if isinstance(value, int):
            wire += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            wire += varint(number << 3 | 1) + struct.pack("<d", value)
        else:
            data = value.encode() if isinstance(value, str) else value
            wire += varint(number << 3 | 2) + varint(len(data)) + data
    return wire


@contextlib.contextmanager
def stand_in(endpoint, answer):
    """Serves `answer(method)`: a status and fields, or None to hang up. Gives the methods asked."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            """It knows no frames, and would log each attempt at them as a bad request."""

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            asked.append(self.path.removeprefix("/v1/"))
            if reply := answer(asked[-1]):
                body = message(reply[1])
                self.send_response_only(reply[0])
                self.send_header("Content-Type", "application/x-protobuf")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    with socketserver.UnixStreamServer("\0" + endpoint[1:], Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield asked
        finally:
            server.shutdown()

"""The commands' client, against a server that dies as it answers."""

import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from rimscreen.commands.client import Client
from rimscreen.core.settings import Settings


def test_a_file_is_sent_again_whole_if_its_answer_is_cut_off():
    bodies = []

    class Dying(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "9")
            self.end_headers()
            self.wfile.write(b'{"id": 1}'[: 3 * len(bodies)])

    with HTTPServer(("127.0.0.1", 0), Dying) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = Client(Settings(url=f"http://127.0.0.1:{server.server_port}", token="any"))
        client.ride_out_outages()
        assert client.call("POST", "batches/1/files", data=io.BytesIO(b"photograph")) == {"id": 1}
        server.shutdown()
    assert bodies == [b"photograph"] * 3

"""The client, against a server that answers badly or not at all."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mnemolog import Incompatible, InvalidInput, Memory, Unavailable, UnknownOutcome


@pytest.fixture
def failing():
    """Greets a client, then answers calls with `status` and a proxy's page, or hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, b'{"tenant": "acme", "user": null, "rights": []}')

        def do_POST(self):
            server.received = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status:
                self.answer(server.status, b"<html>Gateway</html>")

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with Memory(f"http://127.0.0.1:{server.server_port}") as memory:
            yield server, memory
        server.shutdown()


@pytest.mark.parametrize("status", [None, 502])
def test_an_unanswered_append_gives_back_the_events_to_retry(failing, status):
    server, memory = failing
    server.status = status
    with pytest.raises(UnknownOutcome) as caught:
        memory.append({"text": "hello"})
    assert [event.to_dict() for event in caught.value.events] == server.received["events"]
    assert caught.value.events[0].id
    with pytest.raises(Unavailable) as caught:
        memory.facts()
    assert caught.type is Unavailable


def test_an_answer_that_is_not_ours_is_no_success(failing):
    server, memory = failing
    server.status = 200
    with pytest.raises(Incompatible):
        memory.close_thread("t")


@pytest.mark.parametrize("home", ["s3://bucket/home", "http://", "http://127.0.0.1:port"])
def test_a_home_that_is_no_servers_url_is_refused(home):
    with pytest.raises(InvalidInput, match="URL"):
        Memory(home)


def test_a_key_is_not_silently_ignored_for_a_folder(tmp_path):
    with pytest.raises(InvalidInput, match="api_key"):
        Memory(tmp_path, api_key="mnl_key")

"""A loopback server that speaks the OpenAI and Anthropic protocols, and answers from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Question(NamedTuple):
    shape: str
    """The name of the class that the answer should fit."""
    instructions: str
    data: object
    headers: dict
    body: dict


class Status(NamedTuple):
    """An answer that is an HTTP error."""

    code: int
    retry_after: float = 0.01


class ScriptedModel:
    """Use it in a `with`, and give `section()` to a site as its `model`.

    `script` takes a Question, and returns a JSON object, raw text or a Status. It may be replaced
    at any time. `asked` holds every question so far.
    """

    def __init__(self, script):
        self.script = script
        self.asked = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def section(self, protocol="openai", **more):
        url = f"http://127.0.0.1:{self._server.server_port}{'/v1' * (protocol == 'openai')}"
        return {"protocol": protocol, "url": url, "name": "scripted", "api_key": "dummy"} | more


def in_turn(*answers):
    """A script that gives these answers in order, and then repeats the last."""
    left = list(answers)
    return lambda question: left.pop(0) if len(left) > 1 else left[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if anthropic := self.path == "/v1/messages":
            instructions, schema = body["system"], body["output_config"]["format"]["schema"]
        else:
            instructions = body["messages"][0]["content"]
            schema = body["response_format"]["json_schema"]["schema"]
        data = json.loads(body["messages"][-1]["content"])
        headers = {name.lower(): value for name, value in self.headers.items()}
        question = Question(schema["title"], instructions, data, headers, body)
        self.server.model.asked.append(question)
        answer = self.server.model.script(question)
        if isinstance(answer, Status):
            # Real servers quote the request in their errors too.
            error = {"error": {"type": "error", "message": json.dumps(data)}}
            self._send(answer.code, error, answer.retry_after)
        else:
            text = answer if isinstance(answer, str) else json.dumps(answer)
            self._send(200, _message(text) if anthropic else _completion(text))

    def _send(self, code, body, retry_after=None):
        payload = json.dumps(body).encode()
        try:
            self.send_response(code)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(payload)))
            if retry_after is not None:
                self.send_header("retry-after", str(retry_after))
            self.end_headers()
            self.wfile.write(payload)
        except ConnectionError:
            pass  # the client gave up on a slow script

    def log_message(self, *_):
        pass


def _completion(text):
    message = {"role": "assistant", "content": text}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
    }


def _message(text):
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 10, "output_tokens": 3},
    }

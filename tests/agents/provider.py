"""A local HTTP server that gives scripted answers to the providers' real clients.

An answer is a status, a body and headers; or SILENCE, or HANG_UP.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentflow.agents import providers

SILENCE, HANG_UP = "silence", "hang up"


def chat(text=None, tool=None, arguments=None, finish_reason=None, **changes):
    """An answer of OpenAI's Chat Completions."""
    message = {"role": "assistant", "content": text}
    if tool:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": "call_a", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason or ("tool_calls" if tool else "stop")}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "sample-1", "choices": [choice]}
    return 200, body | {"usage": usage} | changes, {}


def response(text, **changes):
    """An answer of OpenAI's Responses."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    body = {"id": "r", "object": "response", "created_at": 1, "model": "sample-1", "status": "completed"}
    body |= {"output": [item], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return 200, body | changes, {}


def message(text, **changes):
    """An answer of Anthropic's Messages."""
    body = {"id": "m", "type": "message", "role": "assistant", "model": "sample-2", "stop_reason": "end_turn"}
    body |= {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 11, "output_tokens": 7}}
    return 200, body | changes, {}


def anthropic_error(status, kind, text="No.", headers=None):
    return status, {"type": "error", "error": {"type": kind, "message": text}, "request_id": "req_1"}, headers or {}


def error(status, code, message="No.", headers=None):
    return status, {"error": {"message": message, "type": code, "param": None, "code": code}}, headers or {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = self.server.answers.pop(0)
        if answer == SILENCE:
            self.rfile.read()  # Until the client gives up.
        if answer in (SILENCE, HANG_UP):
            return
        status, body, headers = answer
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch):
    """Makes it the configured model. Fill `.answers`, and read `.requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.requests = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{name}_BASE_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(f"{name}_API_KEY", "a-sample-key")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AGENTFLOW_MODEL", "openai-chat:sample")
        providers._named.cache_clear()
        try:
            yield server
        finally:
            server.shutdown()
            providers._named.cache_clear()

"""A local HTTP server that gives scripted answers to the providers' real clients."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from agentflow.agents import providers


def chat(text=None, tool=None, arguments=None, finish_reason=None):
    """An answer of OpenAI's Chat Completions."""
    message = {"role": "assistant", "content": text}
    if tool:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": "call_a", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason or ("tool_calls" if tool else "stop")}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "sample-1", "choices": [choice]}
    return 200, body | {"usage": usage}, {}


def error(status, code, message="No.", headers=None):
    return status, {"error": {"message": message, "type": code, "code": code}}, headers or {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status, body, headers = self.server.answers.pop(0)
        content = json.dumps(body).encode()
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
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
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

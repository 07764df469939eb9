"""A sandbox on a thread of the test's own process, quick enough to make anew for each round of crashes."""

import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from agentflow.examples.sandbox import keys
from agentflow.examples.sandbox.server import Sandbox

KEY = "a sample key"


class Outside(ExitStack):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        self._folder = folder
        self.server = self.enter_context(Sandbox(0, folder / "first", KEY, honours_keys=True))
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        self.callback(self.server.shutdown)
        address = {"AGENTFLOW_SANDBOX_URL": f"http://127.0.0.1:{self.server.port}", "AGENTFLOW_SANDBOX_KEY": KEY}
        for name, value in (address | keys.as_credentials(KEY)).items():
            monkeypatch.setenv(name, value)

    def __getattr__(self, service):
        return getattr(self.server.services, service)

    def empty(self):
        self.server.services = type(self.server.services)(Path(tempfile.mkdtemp(dir=self._folder)), honours_keys=True)

    def letters(self):
        return [(each.to, each.subject, each.text) for each in self.notices.sent()]

    def subjects(self):
        return [each.subject for each in self.notices.sent()]

    def paid(self):
        return [(each.reference, each.amount) for each in self.bank.payments()]

"""An installation whose processes are started one by one, so that a test can take each away and none comes back."""

from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from agentflow.cli.servers import embedded_servers
from agentflow.site.configuration.home import Home
from tests.support.installation import Installation
from tests.support.waiting import until

WORKFLOWS = str(Path(__file__).with_name("troubled.py"))
PARTS = ("web", "worker", "scheduler")
_PASSWORD = "a sample password"


class Apart(Installation):
    def __init__(self, folder, servers):
        super().__init__(folder, DATABASE_URL=servers.database_url, REDIS_URL=servers.redis_url)
        self.parts, self.witness = {}, self.folder / "witness"
        (self.folder / "witness-disk").mkdir()
        self.mount_witness("witness-disk")
        own = {"AGENTFLOW_URL": self.url, "AGENTFLOW_WORKFLOWS": WORKFLOWS, "AGENTFLOW_WITNESS": str(self.witness)}
        self.environment |= own

    def mount_witness(self, name):
        """In one step, so that no process finds the path free and makes a new folder."""
        (link := self.folder / "next-witness").symlink_to(self.folder / name)
        link.replace(self.witness)

    def do(self, *words, **options):
        ended = self.run(*words, **options)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def add(self, name, *roles_and_groups):
        self.do("user", "add", name, "--role", *roles_and_groups, "--password-stdin", stdin=_PASSWORD)

    def password_of(self, name):
        return _PASSWORD

    def start(self, *parts, **variables):
        for part in parts:
            self.parts[part] = self.launch_other(part, *["--port", str(self.port)] * (part == "web"), **variables)

    def end(self, *parts):
        """In good order."""
        for part in parts:
            self.parts[part].terminate()
        for part in parts:
            self.parts[part].wait(60)

    def until_it_answers(self, address="/readyz"):
        def answers():
            with suppress(httpx.TransportError):
                return httpx.get(self.url + address, trust_env=False).is_success

        until(answers, f"an answer at {address}", 180)


@contextmanager
def installed(folder):
    """With an operator, and no process yet."""
    with embedded_servers(Home(folder / "servers")) as servers, Apart(folder, servers) as site:
        site.do("migrate")
        site.add("sample-operator", "operator")
        yield site

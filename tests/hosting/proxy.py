"""A real nginx with the shipped configuration, changed only where that file tells its reader to."""

import getpass
import grp
import os
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.hosting.fetching import from_conda_forge, installed
from tests.hosting.servers import listening
from tests.support.installation import free_port

SHIPPED = Path(__file__).parents[2] / "deploy" / "nginx.conf"
AROUND = """
daemon off;
user USER;
pid nginx.pid;
events {}
http {
    client_body_temp_path spool; proxy_temp_path spool;
    fastcgi_temp_path spool; uwsgi_temp_path spool; scgi_temp_path spool;
    include agentflow.conf;
}
"""


class Proxy:
    def __init__(self, folder, prefix="", strips=False):
        self.folder, self.prefix, self.strips = Path(folder), prefix, strips
        self.port, self.plain_port = free_port(), free_port()
        self.origin = f"https://localhost:{self.port}"
        self.url = self.origin + prefix
        self.variables = {"AGENTFLOW_URL": self.url, "AGENTFLOW_TRUSTED_PROXIES": "localhost"}

    @contextmanager
    def before(self, *ports):
        if not installed("openssl"):
            pytest.skip("openssl, which makes the certificate, is not installed.")
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout privkey.pem -out fullchain.pem"
        names = ["-addext", "subjectAltName=DNS:localhost"]
        subprocess.run([*request.split(), *names], cwd=self.folder, capture_output=True, check=True)
        changes = {
            "server 127.0.0.1:8000 max_fails=0;": "".join(f"server 127.0.0.1:{each} max_fails=0;" for each in ports),
            "listen 80": f"listen 127.0.0.1:{self.plain_port}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "flows.example.com": "localhost",
            "/etc/ssl/agentflow": str(self.folder),
            "/var/log/nginx": str(self.folder),
            "location /": f"location {self.prefix}/",
            "proxy_pass http://agentflow": "proxy_pass http://agentflow" + "/" * self.strips,
        }
        text = SHIPPED.read_text()
        for shipped, ours in changes.items():
            assert shipped in text
            text = text.replace(shipped, ours)
        (self.folder / "agentflow.conf").write_text(text)
        (self.folder / "nginx.conf").write_text(
            AROUND.replace("USER", f"{getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name}")
        )
        program = installed("nginx") or from_conda_forge("nginx").with_name("sbin") / "nginx"
        with listening([program, "-p", self.folder, "-c", self.folder / "nginx.conf", "-e", "stderr"], self.port):
            yield self

    def client(self, path="", token=None):
        trust = ssl.create_default_context(cafile=self.folder / "fullchain.pem")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url + path, headers=headers, verify=trust, timeout=120, trust_env=False)

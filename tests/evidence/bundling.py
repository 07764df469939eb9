"""Exporting a bundle, and taking one apart."""

import html
import io
import json
import re
import zipfile

from agentflow import File
from agentflow.evidence.forms import ScopeForm
from agentflow.evidence.packing import Bundle
from audit import journals
from audit.bundles import checking
from audit.seals import tree
from tests.agents.scripted import calls, define_shop
from tests.evidence import second_verifier

PAGE = "/history/export/evidence/"


class Exported:
    def __init__(self, content):
        self.content = content
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            self.parts = {name: archive.read(name) for name in archive.namelist()}
        self.manifest = json.loads(self.parts["manifest.json"])
        self.events = [json.loads(line) for line in self.parts["events.jsonl"].splitlines()]
        self.report = self.parts["report.html"].decode()

    @property
    def words(self):
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.report.partition("<body>")[2])).split())

    def of(self, subject):
        return [each for each in self.events if each["trail"] == str(subject.id)]

    def verified(self, folder):
        """By both verifiers."""
        (path := folder / "bundle.zip").write_bytes(self.content)
        found = checking.check(path, tree.key())
        assert second_verifier.verify(path, str(tree.key())) == found.events == len(self.events)
        return found


def shop_with_a_file():
    gate = {"evidence": lambda **arguments: [File.from_bytes("a.txt", b"A-1")]}
    return define_shop(calls("refund", amount=120), "Done.", gate=gate)


def begin(of=None, **fields):
    form = ScopeForm({"of": of and str(of.id), **fields})
    assert form.is_valid(), form.errors
    return Bundle(form.scope, "sample-auditor", journals.INSTALLATION, reveal=form.cleaned_data["reveal"])


def export(of=None, **fields):
    return Exported(b"".join(begin(of, **fields).pieces()))


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in parts.items() if isinstance(parts, dict) else parts:
            archive.writestr(name, content)
    return packed.getvalue()

"""Writing a bundle as a ZIP file, piece by piece, and signing it."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from agentflow.evidence import report
from agentflow.evidence.gathering import Gathering
from agentflow.evidence.scopes import Scope
from audit import attachments, clock, journals
from audit.bundles import layout
from audit.encryption.cipher import Unreadable
from audit.models import Keyring
from audit.seals import sealing, tree
from audit.seals.tree import BrokenSeal, Tree


class NotExported(Exception):
    """The message is a whole sentence."""


class Bundle:
    def __init__(self, scope: Scope, actor: str, journal: journals.Name, *, reveal: bool = False) -> None:
        """Record the export, and seal all that has happened so far. Call it outside any transaction."""
        self.scope, self.actor, self.at = scope, actor, clock.now()
        data = {**scope.terms, "revealed": reveal}
        journals.record(journal, "export.evidence", actor=actor, about=scope.what, ref=scope.ref, data=data)
        try:
            sealing.seal()
            self.contents = Gathering(scope, Tree.latest(), actor if reveal else None)
        except BrokenSeal as error:
            raise NotExported(f"Nothing can be proved. {error} Run `agentflow audit verify`.") from None
        except OSError as error:
            raise NotExported(f"The witness cannot be written to: {error.strerror}.") from None
        self._digests: dict[str, str] = {}

    def pieces(self) -> Iterator[bytes]:
        """The manifest comes last, so a download that breaks off is never taken for a bundle."""
        outlet = _Outlet()
        with zipfile.ZipFile(outlet, "w") as archive:
            for name, parts in self._parts():
                entry, digest = zipfile.ZipInfo(name, self.at.timetuple()[:6]), hashlib.sha256()
                entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o100600 << 16
                with archive.open(entry, "w", force_zip64=name in (layout.EVENTS, layout.REPORT)) as stream:
                    for part in parts:
                        digest.update(part)
                        stream.write(part)
                        yield outlet.take()
                if name in layout.LISTED:
                    self._digests[name] = digest.hexdigest()
        yield outlet.take()

    def _parts(self) -> Iterator[tuple[str, Iterable[bytes]]]:
        contents = self.contents
        yield layout.EVENTS, (line.model_dump_json(exclude_defaults=True).encode() + b"\n" for line in contents.lines())
        for name, (keyring_id, file_id) in contents.files.items():
            keyring = Keyring.objects.get(id=keyring_id)
            try:
                yield name, [attachments.read(keyring, file_id, name.removeprefix("files/")[:64])]
            except Unreadable as error:
                contents.note("A run was erased during the export. Export it again." if keyring.is_erased else error)
        yield layout.REPORT, (part.encode() for part in report.parts(contents, self.actor, self.at))
        yield layout.CHECKPOINT, [contents.tree.checkpoint.encode()]
        manifest = self._manifest()
        yield layout.MANIFEST, [manifest]
        yield layout.SIGNATURE, [base64.b64encode(tree.signer().vouch(layout.PURPOSE, manifest)) + b"\n"]

    def _manifest(self) -> bytes:
        manifest = layout.Manifest(
            format=layout.FORMAT,
            key=str(tree.key()),
            scope=self.scope.terms,
            exported_at=self.at,
            exported_by=self.actor,
            events=self.contents.events,
            trails=len(self.contents.trails),
            faults=self.contents.faults,
            sha256=self._digests,
        )
        return manifest.model_dump_json(indent=2).encode() + b"\n"


class _Outlet(io.RawIOBase):
    """It cannot seek, so `zipfile` writes each entry's size after it, and never goes back."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, content: Any) -> int:
        self._written += content
        return len(content)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken

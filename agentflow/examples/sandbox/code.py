"""A code host, with a real git repository for each application, and the applications' logs."""

import os
import shutil
import subprocess
import threading
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from .records import App, LongText, Record, Text
from .refusal import Refusal, parse_or_refuse, query_or_refuse
from .service import Request, Routes, Store

FileName = Annotated[str, StringConstraints(pattern=r"^([a-z0-9_]{1,40}/){0,4}[a-z0-9_]{1,40}\.[a-z]{1,5}$")]
CommitId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{7,40}$")]
LONGEST_ANSWER = 20_000
# A fixed author and time give the same sample the same ids on every machine.
_AUTHOR = {"NAME": "Sample Developer", "EMAIL": "developer@example.com", "DATE": "2026-01-01T00:00:00Z"}
_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in _AUTHOR.items()},
}


class OfApp(Record):
    app: App


class Change(OfApp):
    message: Text
    files: dict[FileName, LongText]


class OfCommit(OfApp):
    commit: CommitId


class OfFile(OfApp):
    file: FileName


class Log(OfApp):
    text: LongText


class Code:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder / "repositories", threading.Lock()
        self._logs = Store(folder / "logs.jsonl", Log, lambda each: each.app)
        self.routes: Routes = {
            "GET /code/logs": self._log,
            "GET /code/commits": lambda request: self._git(query_or_refuse(OfApp, request).app, "log", "--oneline"),
            "GET /code/commit": self._show,
            "GET /code/blame": self._blame,
            "POST /code/commits": self._commit,
            "POST /code/logs": lambda request: self._logs.put(parse_or_refuse(Log, request.body)),
        }

    def _log(self, request: Request) -> str:
        log = self._logs.get(query_or_refuse(OfApp, request).app)
        return log.text[-LONGEST_ANSWER:] if log else ""

    def _show(self, request: Request) -> str:
        asked = query_or_refuse(OfCommit, request)
        return self._git(asked.app, "show", "--format=%h %s", asked.commit, "--")

    def _blame(self, request: Request) -> str:
        asked = query_or_refuse(OfFile, request)
        return self._git(asked.app, "blame", "-s", "--root", "--abbrev=6", "--", asked.file)

    def _commit(self, request: Request) -> str:
        change = parse_or_refuse(Change, request.body)
        with self._lock:
            (self._folder / change.app).mkdir(parents=True, exist_ok=True)
            self._git(change.app, "init", "--quiet")
            for name, text in change.files.items():
                (path := self._folder / change.app / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
            self._git(change.app, "add", "--all")
            self._git(change.app, "commit", "--quiet", f"--message={change.message}")
            return self._git(change.app, "rev-parse", "--short=7", "HEAD").strip()

    def _git(self, app: str, *words: str) -> str:
        if (git := shutil.which("git")) is None:
            raise Refusal("The sandbox's repositories need git, which is not installed.", HTTPStatus.CONFLICT)
        if not (folder := self._folder / app).is_dir():
            raise Refusal(f"There is no application {app}.", HTTPStatus.NOT_FOUND)
        ran = subprocess.run([git, *words], cwd=folder, env=_GIT, capture_output=True, timeout=20)
        if ran.returncode:
            raise Refusal(f"git {words[0]} failed: {(ran.stderr or ran.stdout).decode(errors='replace')[:200]}")
        return ran.stdout.decode(errors="replace")[:LONGEST_ANSWER]

"""The manual's commands: each is one that agentflow takes, and the shell blocks for running it really run."""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from django.core.management import load_command_class

from agentflow.cli.arguments import parser
from agentflow.site.configuration.variables import NAMES
from tests.cli.backups.places import ask, empty_database
from tests.support.installation import AGENTFLOW, Installation, pending
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parent.parent
PAGES = {
    str(page.relative_to(ROOT)): page.read_text()
    for pattern in ("*.md", "docs/**/*.md", "deploy/*.md", "agentflow/**/README.md*")
    for page in sorted(ROOT.glob(pattern))
}
DEPLOYED = {
    str(file.relative_to(ROOT)): file.read_text()
    for file in sorted(ROOT.glob("deploy/**/*"))
    if file.is_file() and file.suffix not in (".md", ".pyc") and file.name != ".env"
}
RUN_HERE = ("docs/reviewing/", "docs/administering/", "docs/operating/", "docs/auditing/", "deploy/", "SECURITY.md")
RUN_HERE += ("docs/reference/guarantees.md", "docs/reference/architecture.md")
RUN_ELSEWHERE = {"docs/administering/people.md": "tests/accounts/test_tokens.py"}
# How those lines begin.
NOT_RUN = {
    "docker compose build": "It needs Docker. tests/deploying runs the image's steps.",
    "docker compose up": "It needs Docker. tests/deploying runs its commands as plain processes.",
    "useradd": "It would change this machine.",
    "python3 -m venv": "Only pip would use it.",
    "/opt/agentflow/bin/pip": "It takes minutes. tests/deploying installs under the same constraints.",
    "systemctl daemon-reload": "It needs a running systemd.",
    "systemctl enable": "It needs a running systemd.",
}
STAND_INS = """
docker() { [ "$1 $2 $3 $4" = "compose run --rm cli" ] && command agentflow "${@:5}" </dev/null; }
systemd-run() (
    while [[ $1 = --* ]]; do
        case $1 in
            --working-directory=*) cd "${1#*=}";;
            --property=EnvironmentFile=*) set -a; . "${1#*=*=}";;
        esac
        shift
    done
    "$@" </dev/null
)
"""
# Such as RUN_ID or "$DIGEST". What stands in for one is at once an id and a digest.
PLACEHOLDER, STAND_IN = re.compile(r"[A-Z][A-Z_]+|\$.*"), "0" * 32
SUBSTITUTION = re.compile(r"\$\((agentflow [^()]*)\)")
OPERATORS = "();<>|&\n"


def blocks_of(page):
    """Of a transcript, only what was typed."""
    found = re.findall(r"```(sh|bash|shell|console)\n(.*?)```", PAGES[page], re.DOTALL)
    return ["".join(re.findall(r"(?m)^\$ (.*\n)", text)) if kind == "console" else text for kind, text in found]


def commands_in(block):
    """The words after each `agentflow`, or after the service by which Compose runs it."""
    script = re.sub(r"(?m)(^|\s)#.*|\\\n|\s\d(?=>)", " ", block)
    script = re.sub(r"docker compose run .*?\bcli\b", "agentflow", script)
    script = "\n".join([SUBSTITUTION.sub("$OUTPUT", script), *SUBSTITUTION.findall(script), ""])
    lexer = shlex.shlex(script, posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words = []
    for word in lexer:
        if word and not word.strip(OPERATORS):
            if words[1:] and Path(words[0]).name == "agentflow":
                yield words[1:]
            words = []
        elif words or not re.match(r"\w+=|(exec|do|then)$", word):
            words.append(word)


def is_taken(words, by=None):
    words = [STAND_IN if PLACEHOLDER.fullmatch(word) else word for word in words]
    try:
        if words[0] == "check":
            django_check = load_command_class("django.core", "check")
            return not django_check.create_parser("agentflow", "check").parse_known_args(words[1:])[1]
        (by or parser()).parse_args(words)
    except SystemExit as ending:
        return ending.code == 0
    return True


def test_commands_are_found_wherever_a_shell_would_run_them_and_wrong_ones_are_refused():
    block = """
        A=1 .venv/bin/agentflow up --relode &   # it's a comment
        export T="$(agentflow token add NAME)"; agentflow check --deploi 2>&1 | cat
        agentflow save-case "$RUN" \\
            --at 2 > agentflow
    """
    judged = {words[0]: is_taken(words) for words in commands_in(block)}
    assert judged == {"up": False, "token": True, "check": False, "save-case": True}


def test_each_command_in_a_shell_block_is_one_that_agentflow_takes():
    commands = [(page, words) for page in PAGES for block in blocks_of(page) for words in commands_in(block)]
    assert len(commands) > 50
    assert [(page, shlex.join(words)) for page, words in commands if not is_taken(words)] == []


def forgiving(command):
    """A sentence may name a command without the arguments that it needs. It may not shorten a flag."""
    command.allow_abbrev = False
    for each in (*command._actions, *command._mutually_exclusive_groups):
        each.required = False
    for part in parts_of(command).values():
        forgiving(part)
    return command


def parts_of(command):
    return next((each.choices for each in command._actions if isinstance(each, argparse._SubParsersAction)), {})


def mentions_in(text):
    """The commands in sentences and tables, with or without `agentflow`, and those that units start."""
    names = "|".join(["check", *parts_of(parser())])
    found = re.findall(r"(?m)^ExecStart=(.*)", text)
    prose = re.sub(r"(?s)```.*?```", "", text)
    # Under a heading such as `agentflow privacy …`, the first column goes on from there.
    for start, rows in re.findall(r"(?m)^\| `(agentflow[^`]*)…` \|.*\n((?:\|.*\n)+)", prose):
        found += [start + rest for row in rows.splitlines() for rest in re.findall("`(.*?)`", row.split(" | ")[0])]
    for span in re.findall(r"`([^`]+)`", prose):
        found.append(re.sub(rf"^(?=({names}) [A-Za-z-])", "agentflow ", " ".join(span.split())))
    for line in found:
        if re.search(r"(agentflow|cli) ", line):
            yield from commands_in(re.sub(r"[][…]", "", line).replace("docker compose run --rm cli COMMAND", ""))


def test_commands_are_found_in_sentences_and_tables_and_wrong_ones_are_refused():
    text = (
        "Run `agentflow restore`, `agentflow\naudit verfy`, `keys rotate --now`, `agentflow up --work FILE`\n"
        "or `docker compose run --rm -v a:b cli bakup`, and `ask(call)` in `agentflow`.\n\n"
        "| `agentflow privacy …` | Does |\n|---|---|\n| `hold ID [--reason WHY]`, `unhold` | `Other` |\n"
        "ExecStart=/opt/bin/agentflow web --prot 1\n"
    )
    taken = [words for words in mentions_in(text) if is_taken(words, forgiving(parser()))]
    assert taken == [["privacy", "hold", "ID", "--reason", "WHY"], ["restore"], ["privacy"]]
    assert len(list(mentions_in(text))) == len(taken) + 6


def test_each_command_in_a_sentence_a_table_or_a_unit_is_one_that_agentflow_takes():
    commands = [(page, words) for page, text in (PAGES | DEPLOYED).items() for words in mentions_in(text)]
    lenient = forgiving(parser())
    assert len(commands) > 100
    assert [(page, shlex.join(words)) for page, words in commands if not is_taken(words, lenient)] == []


def test_each_make_target_that_a_page_names_exists():
    targets = re.search(r"(?m)^\.PHONY: (.*)", (ROOT / "Makefile").read_text())[1].split()
    code = [(page, each) for page, text in PAGES.items() for each in re.findall(r"(?s)```sh\n.*?```|`[^`\n]+`", text)]
    named = {(page, name) for page, each in code for name in re.findall(r"(?m)(?:^`?|=\S* )make ([\w-]+)", each)}
    assert len(named) > 10
    assert sorted(each for each in named if each[1] not in targets) == []


def test_each_test_and_module_that_a_page_says_to_run_exists():
    found = r"\btests/[\w/.-]*\w|(?<=python -m )(?:tests|benchmarks|agentflow)\.[a-z_.]+(?=[` ])"
    named = {(page, name) for page, text in PAGES.items() for name in re.findall(found, text)}

    def exists(name):
        path = ROOT / (name if "/" in name else name.replace(".", "/"))
        return path.exists() or path.with_suffix(".py").exists()

    assert len(named) > 10
    assert sorted(each for each in named if not exists(each[1])) == []


def test_each_variable_that_a_page_names_is_a_setting():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    known = {*NAMES, *re.findall(r"AGENTFLOW_TEST_\w+", tests)}

    def is_real(name):
        is_a_family = name.endswith("_") and any(each.startswith(name) for each in known)
        return name in known or is_a_family or name.startswith("AGENTFLOW_CREDENTIAL_")

    named = {(page, name) for page, text in (PAGES | DEPLOYED).items() for name in re.findall(r"AGENTFLOW_\w*", text)}
    assert named and sorted(each for each in named if not is_real(each[1])) == []


def runnable(page):
    lines = [block.splitlines(keepends=True) for block in blocks_of(page)]
    return ["".join(line for line in block if not line.startswith(tuple(NOT_RUN))) for block in lines]


def test_each_excuse_is_for_one_line():
    lines = "".join(block for page in PAGES if page.startswith(RUN_HERE) for block in blocks_of(page)).splitlines()
    assert {start: sum(line.startswith(start) for line in lines) for start in NOT_RUN} == dict.fromkeys(NOT_RUN, 1)
    assert [page for page, test in RUN_ELSEWHERE.items() if page not in (ROOT / test).read_text()] == []


class Reader:
    """Someone who pastes a page's blocks, in order, each into a new terminal on the installation's machine."""

    def __init__(self, page, folder):
        self.blocks, self.folder = runnable(page), folder

    def begin(self, site, typed="", **variables):
        path = f"{Path(AGENTFLOW).parent}{os.pathsep}{os.environ['PATH']}"
        environment = site.environment | {"PATH": path, "no_proxy": "127.0.0.1"} | variables
        self.keyboard, terminal = os.openpty()
        os.write(self.keyboard, typed.encode())
        self.shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", self.blocks.pop(0)],
            cwd=self.folder,
            env=environment,
            start_new_session=True,
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        os.close(terminal)

    def finish(self):
        """Gives what the block printed."""
        try:
            return self.shell.communicate(timeout=120)[0]
        finally:
            os.close(self.keyboard)
            with suppress(ProcessLookupError):
                os.killpg(self.shell.pid, signal.SIGKILL)

    def paste(self, site, typed="", **variables):
        self.begin(site, typed, **variables)
        printed = self.finish()
        assert self.shell.returncode == 0, printed
        return printed


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("demo")) as site:
        [scheduled] = re.findall(r"```python\n(.*?)```", PAGES["docs/operating/schedules.md"], re.DOTALL)
        (site.folder / "sales.py").write_text(scheduled)
        yield site.launch("demo", "--workflows", "sales.py")


def as_it_stands(reader, demo):
    while reader.blocks:
        reader.paste(demo)


def privacy(reader, demo):
    auditor = demo.api("sample-auditor")
    until(lambda: auditor.get("/runs/sample-ticket-3").json()["status"] == "completed", "the customer's run")
    code = re.search(r"--confirm (\w+)", reader.paste(demo))[1]
    assert "Erased 1 run" in reader.paste(demo, CODE=code)


def hosting(reader, demo):
    with Installation(reader.folder) as plain:
        assert ["no issues" in reader.paste(plain) for _ in range(2)] == [True, True]


def terminal(reader, demo):
    assert "Retried 1 run." in reader.paste(demo)
    token = demo.run("token", "add", "sample-reviewer").stdout.strip()
    [request, *_] = pending(demo.api_with(token))
    printed = reader.paste(demo, AGENTFLOW_TOKEN=token, ID=request["id"][:8], DIGEST=request["digest"][:12])
    assert "The decision of sample-reviewer is recorded." in printed


def limits(reader, demo):
    assert "The stop for the workflow pay-invoice is lifted." in reader.paste(demo)
    queues, database = "SELECT queues FROM engine_process", demo.home.running()["DATABASE_URL"]
    reader.begin(demo)
    try:
        until(lambda: (["pay-invoice"],) in ask(database, queues), "a worker for that queue")
    finally:
        os.killpg(reader.shell.pid, signal.SIGTERM)
        print(reader.finish())


def alerts(reader, demo):
    assert "agentflow_flowing 1" in reader.paste(demo, AGENTFLOW_URL=demo.url)


def backups(reader, demo):
    """On an installation of its own, since it must be stopped."""
    with Installation(reader.folder) as site, empty_database(demo.home.running()["DATABASE_URL"]) as new:
        assert site.launch("up").run("user", "add", "sample-admin", "--role", "admin").returncode == 0
        reader.paste(site)
        site.stop()
        assert "Restored the database" in reader.paste(site, "y\n")
        reader.paste(site, "y\n", NEW_DATABASE=new)
        assert ask(new, "SELECT username FROM accounts_account") == [("sample-admin",)]


def proof(reader, demo):
    assert "It has grown from the checkpoint" in reader.paste(demo)
    reader.paste(demo)
    assert "decision.approve" in (reader.folder / "events.jsonl").read_text()
    token = demo.run("token", "add", "sample-auditor", "--scope", "history:read").stdout.strip()
    assert json.loads(reader.paste(demo, AGENTFLOW_URL=demo.url, TOKEN=token, NEXT=""))["items"][0]["index"] == 0


def deploy(reader, demo):
    """In a folder that stands for the machine's root, with plain processes in place of Docker's and systemd's."""
    root, machines = reader.folder, re.compile(r"(?<=[\s=])/")
    shutil.copytree(ROOT / "deploy", root / "deploy", ignore=shutil.ignore_patterns(".env", "workflows"))
    for folder in ("etc/systemd/system", "opt/agentflow/bin"):
        (root / folder).mkdir(parents=True)
    (root / "opt/agentflow/bin/agentflow").symlink_to(AGENTFLOW)
    for number, block in enumerate(reader.blocks):
        mine = block.replace("-o agentflow -g agentflow", "").replace("NAME", f"sample-deployer-{number}")
        reader.blocks[number] = STAND_INS + machines.sub(f"{root}/", mine)

    assert "opens the database" in reader.paste(demo)
    reader.paste(demo)
    units = "".join(file.read_text() for file in root.glob("etc/systemd/system/**/*") if file.is_file())
    needed = re.findall(r"(?m)^(?:WorkingDirectory|EnvironmentFile|ReadWritePaths)=/(.*)", units)
    assert [(root / path).exists() for path in needed] == [True] * 3
    installed = {file.name for file in root.glob("etc/systemd/system/*")}
    assert {file.name for file in root.glob("deploy/systemd/*")} - installed == {"agentflow.env.example"}

    filled_in = demo.home.running() | {"AGENTFLOW_HOME": demo.home.path, "AGENTFLOW_WITNESS": ""}
    with (root / "etc/agentflow/agentflow.env").open("a") as settings:
        settings.writelines(f"{name}={shlex.quote(str(value))}\n" for name, value in filled_in.items())
    assert "opens the database" in reader.paste(demo, AGENTFLOW_HOME=str(root / "no-home"))
    assert demo.run("user", "list").stdout.count("sample-deployer") == 2


# By the page's name: for those whose prose asks something of the reader, or whose blocks' effect is worth a look.
READINGS = {each.__name__: each for each in (privacy, hosting, terminal, limits, alerts, backups, proof, deploy)}


@pytest.mark.thorough
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.startswith(RUN_HERE) and page not in RUN_ELSEWHERE and runnable(page)]
)
def test_the_shell_blocks_of_a_page_run_as_they_are_written(page, demo, tmp_path):
    reader = Reader(page, tmp_path)
    READINGS.get(Path(page.removesuffix("/README.md")).stem, as_it_stands)(reader, demo)
    assert reader.blocks == []

"""Each example on its whole data set, in a real installation. Exits with 1 if one does not beat its baseline."""

import argparse
import re
import sys
import tempfile
import time

from benchmarks.examples import data
from tests.support.installation import Installation
from tests.support.waiting import until

PATIENCE_SECONDS = 1800


def start(site, workflow, file):
    started = site.run("start", workflow, file)
    assert started.returncode == 0, started.stderr


def states(auditor, workflow, expected):
    """Of the workflow's runs, once all have ended or wait."""

    def listed(**filters):
        found, cursor = [], {}
        while True:
            page = auditor.get("/runs", params={"limit": 100, **filters, **cursor}).raise_for_status().json()
            found += page["items"]
            if not page["next"]:
                return found
            cursor = {"cursor": page["next"]}

    def at_rest():
        time.sleep(2)
        if any(
            auditor.get("/runs", params={"status": each, "limit": 1}).json()["items"] for each in ("ready", "running")
        ):
            return None
        runs = listed(workflow=workflow)
        return len(runs) == expected and runs

    runs = until(at_rest, f"the runs of {workflow}", PATIENCE_SECONDS)
    assert {run["status"] for run in runs} <= {"waiting", "completed"}
    return [auditor.get(f"/runs/{run['id']}").json() for run in runs]


def report(title, answers, baseline, name_of_baseline):
    """Each answer is the workflow's, or None where a person is asked, and the published label."""
    decided = [(answer, label) for answer, label in answers if answer is not None]
    agreement = sum(answer == label for answer, label in decided) / len(decided)
    trivial = sum(baseline == label for _, label in decided) / len(decided)
    print(f"{title}: {len(answers)} rows that were not used for tuning")
    print(f"  sent to a person  {1 - len(decided) / len(answers):6.1%}")
    print(f"  agreement         {agreement:6.1%} of the {len(decided)} others")
    print(f"  baseline          {trivial:6.1%} of the same, by {name_of_baseline}")
    for label in (True, False):
        counts = [sum(each == (answer, label) for each in answers) for answer in (True, False, None)]
        print(
            "  labelled {:<3}      yes {}, no {}, to a person {}".format("yes" if label else "no", *counts), flush=True
        )
    return agreement > trivial


def loans(site, auditor):
    labels = data.labelled(data.LOANS)
    start(site, "loan-review", data.LOANS)
    answers = [
        ({"review": None, "request_payout": True, "closed": False}[run["step"]], labels[row]["outcome"] == "1")
        for run in states(auditor, "loan-review.application", len(labels))
        if not data.is_for_tuning(row := run["state"]["row"])
    ]
    return report("loan-review", answers, True, "lending to all")


def papers(site, auditor):
    labels = data.labelled(data.PAPERS)
    start(site, "literature-review", data.PAPERS)
    meaning = {"include": True, "exclude": False, "unsure": None}
    answers = [
        (meaning[run["state"]["verdict"]["answer"]], labels[row]["label"] == "1")
        for run in states(auditor, "literature-review.paper", len(labels))
        if not data.is_for_tuning(row := run["state"]["number"])
    ]
    return report("literature-review", answers, False, "excluding all")


def clauses(site, auditor):
    labels = data.labelled(data.CLAUSES)
    (file := site.folder / "clauses.txt").write_text(
        "\n\n".join(re.sub(r"\s+", " ", row["text"]) for row in labels.values())
    )
    start(site, "contract-review", file)
    [run] = states(auditor, "contract-review", 1)
    flags = {(flag["clause"] + 1, flag["kind"]) for flag in run["state"]["flags"]}
    answers = [
        ((number, row["clause_type"]) in flags, row["label"] == "Yes")
        for number, row in labels.items()
        if number not in data.CLAUSES_SEEN
    ]
    print(f"Clauses with any flag: {len({number for number, _ in flags})} of {len(labels)}")
    return report("contract-review", answers, False, "flagging nothing")


def main():
    parts = {"loans": loans, "papers": papers, "clauses": clauses}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen, are_met = parser.parse_args().parts or parts, []
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
        auditor = site.launch("up", "--workflows", "agentflow.examples").api("sample-auditor", "--role", "auditor")
        for name in chosen:
            began = time.monotonic()
            are_met.append(parts[name](site, auditor))
            print(f"  in {time.monotonic() - began:.0f} s")
    return not all(are_met)


sys.exit(main())

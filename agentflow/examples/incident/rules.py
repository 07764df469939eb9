"""What the two agents do with no model."""

import json
import re

from ..rulebook import Results, Turn

HEALTHY = 0.01


def find_the_commit(prompt: str, results: Results) -> Turn:
    """It blames the line on which the last traceback ends."""
    app = json.loads(prompt)["app"]
    if "read_logs" not in results:
        return "First the logs.", "read_logs", {"app": app}
    if not (frames := re.findall(r'File "(?:/srv/[^/"]+/)?([^"]+)", line (\d+)', results["read_logs"][0])):
        return _found(None, "The logs hold no traceback.")
    file, line = frames[-1]
    if "git_blame" not in results:
        return f"The error is at {file}:{line}.", "git_blame", {"app": app, "file": file}
    if not (blamed := re.search(rf"^([0-9a-f]{{7,}}) +{line}\)", results["git_blame"][0], re.MULTILINE)):
        return _found(None, f"The error is at {file}:{line}, which is not in the repository.")
    if "git_show" not in results:
        return f"That line is from {blamed[1]}.", "git_show", {"app": app, "commit": blamed[1]}
    subject = results["git_show"][0].partition("\n")[0]
    return _found(blamed[1], f"The last traceback ends at {file}:{line}, which was last changed by {subject}.")


def choose_the_target(prompt: str, results: Results) -> Turn:
    """It picks the last deployment that was healthy."""
    if "list_deployments" not in results:
        return "First the deployments.", "list_deployments", {"app": json.loads(prompt)["app"]}
    listed = results["list_deployments"][0]
    *earlier, live = (json.loads(listed) if listed.startswith("[") else []) or [{"number": 0, "error_rate": 0}]
    healthy = [each["number"] for each in earlier if each["error_rate"] <= HEALTHY]
    if live["error_rate"] <= HEALTHY or not healthy:
        target, why = None, "No earlier deployment did better than the live one."
    else:
        target = healthy[-1]
        why = (
            f"Deployment {live['number']} fails {live['error_rate']:.0%} of requests. {target} is the last healthy one."
        )
    return why, "final_result", {"live": live["number"], "target": target, "explanation": why}


def _found(commit: str | None, explanation: str) -> Turn:
    return explanation, "final_result", {"commit": commit, "explanation": explanation}

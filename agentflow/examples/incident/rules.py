"""What the two agents do with no model."""

import json
import re

from ..rulebook import Results, Turn

HEALTHY = 0.01
"""The largest share of requests that a healthy deployment fails."""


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
    deployments = json.loads(listed) if listed.startswith("[") else []  # Anything else is the tool's error.
    if not deployments:
        return _chosen(0, None, "No deployments could be listed.")
    *earlier, live = deployments
    number, error_rate = live["number"], live["error_rate"]
    healthy = [each["number"] for each in earlier if each["error_rate"] <= HEALTHY]
    if error_rate <= HEALTHY:
        return _chosen(number, None, f"Deployment {number} is live, and healthy.")
    if not healthy:
        return _chosen(number, None, "No earlier deployment was healthy.")
    why = f"Deployment {number} fails {error_rate:.0%} of requests. {healthy[-1]} is the last healthy one."
    return _chosen(number, healthy[-1], why)


def _found(commit: str | None, explanation: str) -> Turn:
    return explanation, "final_result", {"commit": commit, "explanation": explanation}


def _chosen(live: int, target: int | None, explanation: str) -> Turn:
    return explanation, "final_result", {"live": live, "target": target, "explanation": explanation}

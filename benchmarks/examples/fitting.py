"""Prints the points of the loan scorecard, fitted to the tuning rows."""

import numpy as np

from agentflow import File, read_rows
from agentflow.examples.loan_review import scorecard
from agentflow.examples.loan_review.application import MEANINGS, Application
from benchmarks.examples.data import LOANS, is_for_tuning, labelled

SHRINKAGE = 3.0


def fit():
    labels, names = labelled(LOANS), ["each 1,000", "each year", "each band", *MEANINGS]
    rows = {n: each for n, each in read_rows(File.from_path(LOANS), Application).values.items() if is_for_tuning(n)}
    measured = [dict(scorecard.measures(each).values()) for each in rows.values()]
    x = np.array([[1, *(each.get(name, 0) for name in names)] for each in measured], dtype=float)
    bad = np.array([labels[number]["outcome"] == "2" for number in rows], dtype=float)
    penalty, weights = np.diag([0, *[SHRINKAGE] * len(names)]), np.zeros(len(names) + 1)
    for _ in range(20):  # Newton's method.
        risk = 1 / (1 + np.exp(-x @ weights))
        weights += np.linalg.solve(x.T * (risk * (1 - risk)) @ x + penalty, x.T @ (bad - risk) - penalty @ weights)
    base, *points = (round(100 * weight) for weight in weights)
    return base, dict(zip(names, points, strict=True))


if __name__ == "__main__":
    print("BASE = {}\nPOINTS = {}".format(*fit()))

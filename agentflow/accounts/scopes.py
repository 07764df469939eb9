"""What a token may be used for. A scope only narrows: the account's roles still apply."""

from django.db import models


class Scope(models.TextChoices):
    READ_RUNS = "runs:read", "Read runs, with their events and states"
    START_RUNS = "runs:start", "List workflows, and start runs"
    SIGNAL_RUNS = "runs:signal", "Send signals to runs"
    OPERATE_RUNS = "runs:operate", "Pause, resume, cancel, retry, fork, roll back and correct runs, and stop calls"
    READ_OBLIGATIONS = "obligations:read", "Read requests and their decisions"
    ASK = "obligations:ask", "Ask for approval of an agent's own calls, redeem it, and report"
    DECIDE = "obligations:decide", "Approve, reject and answer"
    REVEAL = "sensitive:reveal", "Read a run or a request with its sensitive values unmasked"
    READ_HISTORY = "history:read", "Read the whole history, as a SIEM does"
    READ_METRICS = "metrics:read", "Read the metrics, as Prometheus does"

"""A batch of paid searches under one budget."""

from agentflow import Budget, TryAgain, report_cost
from tests.support.paying import costing, define_batch, define_search

_first = [costing("0.02", TryAgain()), *[lambda: report_cost("0.0412", model="sample-1", input_tokens=5200)] * 2]
define_batch(define_search(*_first, usd="0.25").flow, "survey", budget=Budget(usd=20, reviewers="finance"), at_once=20)

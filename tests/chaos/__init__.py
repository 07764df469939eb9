"""A whole agentflow under faults, judged by the bank's ledger: `make chaos`, or `python -m tests.chaos --help`."""

"""Flags a contract's clauses, takes a lawyer's edits over several rounds, and sends it once that is approved."""

from .workflow import contract_review

__all__ = ["contract_review"]

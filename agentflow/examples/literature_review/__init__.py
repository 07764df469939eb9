"""Screens papers for a review: a child run for each, a person for the uncertain ones, and a report at the end."""

from .screening import screening
from .workflow import literature_review

__all__ = ["literature_review", "screening"]

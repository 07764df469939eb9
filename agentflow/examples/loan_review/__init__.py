"""Scores loan applications, has an officer decide the doubtful and the large ones, and pays out after two approvals."""

from .batch import loan_review
from .workflow import loan

__all__ = ["loan", "loan_review"]

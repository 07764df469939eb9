"""Read an e-invoice, check it, ask finance, and pay it once."""

from . import paying, receiving
from .state import pay_invoice

__all__ = ["pay_invoice", "paying", "receiving"]

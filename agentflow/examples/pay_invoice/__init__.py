"""Read an e-invoice, check it, ask finance, and pay it once."""

from .workflow import pay_invoice

__all__ = ["pay_invoice"]

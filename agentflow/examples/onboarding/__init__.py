"""Takes a hire from the offer to the first day, woken by signed webhooks, and undoes it all if they withdraw."""

from .workflow import onboarding

__all__ = ["onboarding"]

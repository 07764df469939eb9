"""Two agents look into an outage, each with its own credential, and a person authorises the rollback."""

from .newer_deploy import newer_deploy
from .workflow import incident

__all__ = ["incident", "newer_deploy"]

"""The command `agentflow memory embed`."""

from argparse import Namespace

from rich.console import Console

from agentflow.memory import by_meaning, embedding, models
from agentflow.site.errors import SetupError
from audit.encryption.cipher import Unreadable

_BATCH = 100


def embed(options: Namespace) -> None:
    try:
        total = _catch_up(by_meaning.require())
    except embedding.Unavailable as error:
        raise SetupError(f"Recall by meaning is unavailable: {error}") from None
    except Unreadable as error:
        raise SetupError(f"{error} Delete it under Memory, and try again.") from None
    print(f"Recall by meaning works. Entries that had no vector, and now have one: {total:,}.")


def _catch_up(model: embedding.Model) -> int:
    total, waiting = 0, models.Entry.objects.all().waiting().values("namespace_id")
    with Console(stderr=True).status("Embedding") as status:
        for namespace in models.Namespace.objects.filter(id__in=waiting, wants_vectors=True).select_related("keyring"):
            while count := by_meaning.catch_up(namespace, model, _BATCH):
                total += count
                status.update(f"Embedded {total:,} entries")
    return total

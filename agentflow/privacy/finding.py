"""Which erasure took something, for the pages that must say so."""

from uuid import UUID

from agentflow.privacy.models import Erasure, Part


def erasure_of(trail: UUID) -> Erasure | None:
    whole = [Part.RUN, Part.OBLIGATION, Part.HOLD]
    return Erasure.objects.filter(targets__subject=trail, targets__part__in=whole).order_by("ordered_at").first()

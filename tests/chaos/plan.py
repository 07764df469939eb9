"""All that the seed decides: what each run is to do, what people will say, and which fault comes when."""

import random
from dataclasses import dataclass

LEASE_SECONDS = 2
LONGEST_FREEZE_SECONDS = 7
# The promise assumes that no call lands after its action's timeout, so this outlasts any freeze.
CALL_TIMEOUT_SECONDS = 12
BANK_DELAY_SECONDS = 0.8

KINDS = ("keyed", "reconciled", "plain")
"""The three kinds of action: idempotent, with `reconcile=`, and neither."""

# One vote for each reviewer that the request needs. With none, it is left to expire.
_VOTES = {("approve",): 14, ("approve", "approve"): 2, ("reject",): 2, ("approve", "reject"): 1, (): 1}
_DETOURS = ("none", "timer", "signal", "child")

# The share of each in a long schedule.
FAULTS = {
    "kill worker": 5,
    "freeze worker": 5,
    "kill scheduler": 1,
    "freeze scheduler": 1,
    "kill web": 1,
    "freeze web": 1,
    "kill redis": 1,
    "empty redis": 1,
    "kill postgres": 2,
    "double messages": 2,
}
# Where a worker is when it is hit: in a step, or in a call that the bank has not seen, or has paid and not answered.
AIMS = ("step", *(f"{kind} {moment}" for kind in KINDS for moment in ("unsent", "paid")))


@dataclass(frozen=True)
class Order:
    """One run. It pays an invoice if that is approved, takes its detour, and then pays a fee without asking."""

    key: str
    invoice_kind: str = "keyed"
    fee_kind: str = "keyed"
    votes: tuple[str, ...] = ("approve",)
    detour: str = "none"
    is_returned: bool = False
    """It ends by rolling back, which refunds whatever it has paid."""
    tries_again: bool = True
    """What the operator chooses for a payment in doubt that did not happen: that, or the failure path."""

    @property
    def quorum(self):
        return max(len(self.votes), 1)

    @property
    def input(self):
        names = ("key", "invoice_kind", "fee_kind", "quorum", "detour", "is_returned")
        return {name: getattr(self, name) for name in names} | {"patience_seconds": 3600 if self.votes else 2}


@dataclass(frozen=True)
class Fault:
    name: str
    aim: str | None = None
    seconds: float = 2 * LEASE_SECONDS
    """How long it lasts, if it is a freeze."""
    pause: float = 0
    """Until the next fault, which may well find this one still under way."""
    is_opening: bool = False
    """It waits for its aim, and nothing else goes wrong until it has struck and any freeze is over."""


# So that even the shortest run meets a stale worker, a late answer, a doubt and a reconciliation.
OPENING = (
    Fault("freeze worker", "step", is_opening=True),
    Fault("freeze worker", "plain paid", is_opening=True),
    Fault("kill worker", "reconciled paid", is_opening=True),
)

KILL_MID_THOUGHT = Fault("kill worker", "model", is_opening=True)
MODEL_CALLS = 4
"""Of each agent run, if nothing goes wrong."""


def errands(count):
    """The keys of the agent runs."""
    return [f"errand-{number + 1:04}" for number in range(count)]


def orders(seed, count):
    dice = random.Random(f"orders {seed}")
    return [
        Order(
            key=f"order-{number + 1:04}",
            invoice_kind=KINDS[number % len(KINDS)],
            fee_kind=dice.choice(KINDS),
            votes=dice.choices(list(_VOTES), list(_VOTES.values()))[0],
            detour=dice.choice(_DETOURS),
            is_returned=dice.random() < 0.15,
            tries_again=dice.random() < 0.6,
        )
        for number in range(count)
    ]


def faults(seed, count, *, with_agents=False):
    """The opening, then each other fault once, then all of them in their shares."""
    dice = random.Random(f"faults {seed}")
    names = [name for name in FAULTS if name not in {fault.name for fault in OPENING}]
    dice.shuffle(names)
    deck = [name for name, share in FAULTS.items() for _ in range(share)]
    while len(names) < count:
        names += dice.sample(deck, len(deck))
    aims = (*AIMS, "model", "model") if with_agents else AIMS
    later = [
        Fault(
            name,
            aim=dice.choice(aims) if name.endswith("worker") else None,
            seconds=dice.uniform(1.5, 2.5) * LEASE_SECONDS,
            pause=dice.uniform(0.2, 2),
        )
        for name in names
    ]
    return [*OPENING, *[KILL_MID_THOUGHT] * with_agents, *later][:count]

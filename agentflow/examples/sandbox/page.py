"""The sandbox's page: payments, notices, and what its other services hold, newest first."""

from datetime import datetime
from decimal import Decimal
from html import escape
from importlib.resources import files

from .records import BankRequest, Notice, Order, Payment
from .services import Services

MAX_ROWS = 500
_STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
_OUTCOMES = {"paid": ("✓", "Paid"), "repeated": ("↻", "Repeat, not paid again"), "refused": ("✕", "Refused")}


def overview(services: Services) -> str:
    payments, notices, requests = services.bank.payments(), services.notices.sent(), services.bank.requests()
    if services.bank.honours_keys:
        keys = '<p class="keys"><strong>Idempotency keys are on.</strong> A repeated request is not paid again.</p>'
    else:
        keys = '<p class="keys off"><strong>Idempotency keys are off.</strong> Every request pays, even a repeat.</p>'
    return _page(
        keys
        + _section(
            "Payments",
            ["Paid to", "Reference", "Payment", "Amount"],
            [_payment_row(payment) for payment in payments],
            "No payments yet. Approve an invoice, then reload this page.",
        )
        + _section(
            "Notices",
            ["To", "Notice", "Sent"],
            [_notice_row(notice) for notice in notices],
            "No notices yet. Each paid invoice sends one to its supplier.",
        )
        + _section(
            "Request log",
            ["Outcome", "Idempotency key", "Received", "Amount"],
            [_request_row(request) for request in requests],
            "No requests yet. Every request to pay is logged here, including repeats and refusals.",
        )
        + "".join(
            _section(title, columns, [[escape(str(cell)) for cell in row] for row in rows], "")
            for title, columns, rows in _other_tables(services)
            if rows
        )
    )


def _other_tables(services: Services) -> list[tuple[str, list[str], list[tuple[object, ...]]]]:
    orders, screenings = services.purchasing.orders.all(), services.compliance.screenings.all()
    accounts, deployments = services.directory.accounts.all(), services.hosting.deployments.all()
    return [
        (
            "Purchase orders",
            ["Order", "Supplier", "Amount"],
            [(each.number, each.supplier, f"{each.currency} {each.amount:,}") for each in orders],
        ),
        (
            "Compliance checks",
            ["Name", "Reference", "Outcome"],
            [(each.name, each.reference, "Cleared" if each.cleared else "Not cleared") for each in screenings],
        ),
        (
            "Accounts",
            ["Hire", "System", "Status"],
            [(each.hire, each.system, "Open" if each.is_open else "Closed") for each in accounts],
        ),
        (
            "Deployments",
            ["Application", "Deployment", "Commit", "Rolls back to"],
            [(each.app, each.number, each.commit, each.restores or "") for each in deployments],
        ),
        ("Drafts", ["Contract", "Characters"], [(each.title, len(each.text)) for each in services.drafts.drafts.all()]),
    ]


def locked() -> str:
    return _page(
        '<p class="card empty">This page needs the sandbox’s key. Add <code>?key=</code> and the value of '
        "<code>AGENTFLOW_SANDBOX_KEY</code> to its address.</p>"
    )


def _page(content: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sandbox bank</title>
<link rel="icon" href="data:,">
<style>{_STYLE}</style>
</head>
<body>
<main>
<h1>Sandbox bank</h1>
<p class="muted">A stand-in for the outside world. No real money moves, and no notice leaves this computer.</p>
{content}
</main>
</body>
</html>
"""


def _section(title: str, columns: list[str], rows: list[list[str]], if_empty: str) -> str:
    """Each cell of `rows` is HTML, already escaped."""
    heading = f'<h2>{title} <span class="count">{len(rows):,}</span></h2>'
    if not rows:
        return f'<section>{heading}<p class="card empty">{if_empty}</p></section>'
    head = "".join(f'<th scope="col" data-column="{column}">{column}</th>' for column in columns)
    body = "\n".join(_row(columns, row) for row in reversed(rows[-MAX_ROWS:]))
    table = f'<table aria-label="{title}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    more = f'<p class="muted">The latest {MAX_ROWS} are shown.</p>' if len(rows) > MAX_ROWS else ""
    return f'<section>{heading}<div class="card">{table}</div>{more}</section>'


def _row(columns: list[str], cells: list[str]) -> str:
    pairs = zip(columns, cells, strict=True)
    return "<tr>" + "".join(f'<td data-column="{column}"><div>{cell}</div></td>' for column, cell in pairs) + "</tr>"


def _payment_row(payment: Payment) -> list[str]:
    return [
        f"<strong>{escape(payment.name)}</strong><small>{escape(payment.account)}</small>",
        escape(payment.reference),
        f"{escape(payment.id)}<small>{_time(payment.at)}</small>",
        f"<strong>{_amount(payment)}</strong>",
    ]


def _notice_row(notice: Notice) -> list[str]:
    return [
        escape(notice.to),
        f"<details><summary>{escape(notice.subject)}</summary><p>{escape(notice.text)}</p></details>",
        _time(notice.at),
    ]


def _request_row(request: BankRequest) -> list[str]:
    shape, word = _OUTCOMES[request.outcome]
    return [
        f'<span class="{request.outcome}"><span aria-hidden="true">{shape}</span> {word}</span>'
        f"<small>{escape(request.problem or request.payment_id or '')}</small>",
        f"<code>{escape(request.key)}</code>" if request.key else "None",
        _time(request.at),
        _amount(request.order) if request.order else "Unreadable",
    ]


def _amount(order: Order) -> str:
    amount = Decimal(order.amount)
    decimals = max(2, len(order.amount.partition(".")[2]))
    return f"{escape(order.currency)} {amount:,.{decimals}f}"


def _time(moment: datetime) -> str:
    return f'<time datetime="{moment.isoformat(timespec="seconds")}">{moment.day} {moment:%b %Y, %H:%M:%S} UTC</time>'

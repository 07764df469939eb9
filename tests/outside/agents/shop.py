"""The tool that each framework's agent has."""

from decimal import Decimal


def arguments(order):
    return {"order": order, "amount": "120.00"}


def refund_into(folder):
    def refund(order: str, amount: Decimal) -> str:
        """Pay an order back."""
        with (folder / "ledger").open("a") as ledger:
            ledger.write(f"{order} {amount!r}\n")
        if order == "BROKEN":
            raise ConnectionError("The bank hung up.")
        return f"Refunded {amount} on {order}"

    return refund


def ledger(folder):
    return sorted((folder / "ledger").read_text().splitlines()) if (folder / "ledger").exists() else []

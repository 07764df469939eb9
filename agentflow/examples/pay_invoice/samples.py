"""The demo's invoices. The suppliers are invented, and the IBANs are the examples that banks publish."""

from datetime import date
from decimal import Decimal

from ..sandbox import client as sandbox
from .sample_pdf import as_pdf
from .sample_xml import Item, Sample, Supplier, as_cii, as_ubl

SUPPLIES = Supplier("Sample Supplies GmbH", "supplies", "AT", "EUR", 20, "DE89 3704 0044 0532 0130 00")
HOSTING = Supplier("Sample Hosting B.V.", "hosting", "NL", "EUR", 21, "NL91 ABNA 0417 1643 00")
PRINT = Supplier("Sample Print Ltd", "print", "GB", "GBP", 20, "GB29 NWBK 6016 1331 9268 19")
FREIGHT = Supplier("Sample Frakt & Lager AB", "frakt", "SE", "SEK", 25, "SE45 5000 0000 0583 9825 7466")
CATERING = Supplier("Sample Café SARL", "cafe", "FR", "EUR", 10, "FR14 2004 1010 0505 0001 3M02 606")
LISTINGS = Supplier("Sample Trade Listings S.A.", "listings", "BE", "EUR", 21, "BE68 5390 0754 7034")
CLEANING = Supplier("Sample Cleaning GmbH", "cleaning", "AT", "EUR", 20, "AT61 1904 3002 3457 3201")
CHANGED_ACCOUNT = "GB82 WEST 1234 5698 7654 32"

_SERVERS = [Item("Managed server, one month", 4, "189.00"), Item("Backup storage, 1 TB", 6, "14.50")]
_MONITORS = Sample(SUPPLIES, "INV-41", 12, [Item("27-inch monitor", 10, "289.00"), Item("Monitor arm", 10, "64.00")])


def history(today: date) -> list[tuple[str, bytes]]:
    """Invoices to approve and pay first, in this order, so that the waiting ones have a past to be compared with."""
    paper = Sample(SUPPLIES, "INV-39", 26, [Item("Copy paper, box", 40, "24.90"), Item("Toner, black", 8, "79.00")])
    chairs = Sample(SUPPLIES, "INV-40", 19, [Item("Office chair", 12, "345.00")])
    return [
        ("sample-supplies-39.xml", as_ubl(paper, today)),
        ("sample-supplies-40.xml", as_ubl(chairs, today)),
        ("sample-supplies-41.xml", as_ubl(_MONITORS, today)),
        ("sample-hosting-1107.xml", as_ubl(Sample(HOSTING, "H-1107", 29, _SERVERS), today)),
    ]


def waiting(today: date) -> list[tuple[str, bytes]]:
    """Invoices for the reviewer. The last two never reach the inbox: a credit note, and a copy of a paid invoice."""
    desks = [Item("Standing desk", 12, "749.00"), Item("Cable tray", 12, "39.95"), Item("Assembly", 1, "932.60")]
    brochures = [Item("Brochure, 16 pages", 1500, "0.84"), Item("Layout", 6, "65.00", unit="HUR")]
    pallets = [Item("Pallet, Gothenburg to Hamburg", 8, "1850.00"), Item("Storage", 14, "120.00", unit="DAY")]
    lunch = [Item("Workshop lunch", 45, "18.50"), Item("Coffee and pastries", 45, "6.00")]

    new_account = Sample(SUPPLIES, "INV-42", 2, desks, days_to_pay=7, account=CHANGED_ACCOUNT)
    wrong_total = Sample(CATERING, "F-318", 6, lunch, overstated_by=Decimal(90))
    credit_note = Sample(SUPPLIES, "CN-7", 4, [Item("Office chair, returned", 1, "345.00")], is_credit_note=True)
    return [
        ("sample-supplies-42.xml", as_ubl(new_account, today)),
        ("sample-hosting-1164.xml", as_ubl(Sample(HOSTING, "H-1164", 1, _SERVERS), today)),
        ("sample-print-5520.xml", as_ubl(Sample(PRINT, "SP-5520", 9, brochures), today)),
        ("sample-frakt-88213.xml", as_cii(Sample(FREIGHT, "88213", 5, pallets), today)),
        ("sample-cafe-318.xml", as_ubl(wrong_total, today)),
        ("sample-supplies-credit-7.xml", as_ubl(credit_note, today)),
        ("sample-supplies-41-copy.xml", as_ubl(_MONITORS, today)),
    ]


def unordered(today: date) -> tuple[str, bytes]:
    """An invoice to reject: a bill for a listing that nobody asked for."""
    listing = Sample(LISTINGS, "TL-2291", 3, [Item("Entry in a trade directory, two years", 1, "1490.00")])
    return "sample-listings-2291.xml", as_ubl(listing, today)


def troubled(today: date) -> list[tuple[str, bytes]]:
    """One that is disputed for being over its order, and one that fails its run for being cut short."""
    offices = Sample(CLEANING, "C-2204", 4, [Item("Office cleaning", 52, "31.00", unit="HUR")], order="PO-688")
    windows = Sample(CLEANING, "C-2205", 1, [Item("Window cleaning", 6, "38.00", unit="HUR")])
    return [
        ("sample-cleaning-2204.xml", as_ubl(offices, today)),
        ("sample-cleaning-2205.xml", as_ubl(windows, today)[:1500]),
    ]


def place_orders() -> None:
    """The purchase orders that these invoices name."""
    for number, supplier, amount in (("PO-688", CLEANING, "1488.00"), ("PO-700", PRINT, "600.00")):
        order = {"number": number, "supplier": supplier.name, "currency": supplier.currency, "amount": amount}
        sandbox.call("/purchase-orders", order)


def to_try(today: date) -> list[tuple[str, bytes]]:
    """For a visitor to upload: Factur-X, a PDF with no data, and invoices within and over their order."""
    storage = Sample(FREIGHT, "88340", 1, [Item("Storage", 30, "120.00", unit="DAY")])
    coffee = Sample(CATERING, "F-325", 2, [Item("Coffee and pastries", 20, "6.00")])
    fits, dearer = (
        Sample(PRINT, number, 1, [Item("Poster", 100, price)], order="PO-700")
        for number, price in (("SP-5601", "5.00"), ("SP-5602", "6.50"))
    )
    return [
        ("sample-frakt-88340-factur-x.pdf", as_pdf(storage, as_cii(storage, today))),
        ("sample-cafe-325-no-data.pdf", as_pdf(coffee)),
        ("sample-print-5601-as-ordered.xml", as_ubl(fits, today)),
        ("sample-print-5602-over-its-order.xml", as_ubl(dearer, today)),
    ]

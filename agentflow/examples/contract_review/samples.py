"""The demo's contract. It is invented."""

FILE = "sample-hosting-agreement.txt"
CONTENT = b"""\
Sample hosting agreement, between Sample Hosting B.V. (the Provider) and Sample Buyer GmbH (the Customer)

1. The Provider runs four managed servers for the Customer, at EUR 189 a month each.

2. This agreement renews for successive periods of three years, unless the Customer objects 180 days beforehand.

3. The Customer buys hosting exclusively from the Provider.

4. The Provider's liability does not exceed one month's fees.

5. Invoices are due within 30 days.

6. This agreement is governed by the law of the Netherlands.
"""

"""Read an e-invoice, check it, ask finance, and pay it once."""

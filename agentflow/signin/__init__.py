"""Proving who one is: passwords, one-time codes, single sign-on, and the limits on trying."""

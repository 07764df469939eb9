"""Calls that outside agents make themselves: asked about, redeemed once, and reported on."""

"""Reading and checking an evidence bundle, as docs/evidence.md lays it out. Nothing here needs Django."""

"""Reading and checking an evidence bundle, as docs/auditing/evidence.md lays it out. Nothing here needs Django."""

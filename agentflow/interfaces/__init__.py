"""Ways in for programs. Each is thin, over the same services as the pages."""

"""People and agents: accounts, roles, groups and tokens."""

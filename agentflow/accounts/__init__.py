"""People and agents: accounts, roles, groups, tokens and sign-in."""

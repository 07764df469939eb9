"""The policy: admins' rules, running totals and approval limits, and how it is changed."""

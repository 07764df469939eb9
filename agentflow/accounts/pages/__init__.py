"""The pages for people, groups and tokens, and those on which a link sets a password."""

"""The pages for people, groups and tokens."""

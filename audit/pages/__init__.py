"""The history's pages, and what every app's pages share."""

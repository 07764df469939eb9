"""Evidence for an auditor: the story of one decision, and bundles that can be checked anywhere."""

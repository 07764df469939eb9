"""The lease and the question, for a real installation to load."""

from leasing import define_lease, define_papers

lease, papers = define_lease(), define_papers()

"""The demo's papers. They are invented: one each to include, to exclude and to ask about."""

FILE = "sample-papers.ris"
CONTENT = b"""\
TY  - JOUR
TI  - Sample paper 1: reminders to review antibiotics on the third day
AB  - Twelve wards were randomised to a reminder in the chart, or to no reminder. With reminders, more courses were
      reviewed in time. The effect of the prompt lasted a year.
ER  -

TY  - JOUR
TI  - Sample paper 2: hip fractures in winter
AB  - Admissions rose after each frost.
ER  -

TY  - JOUR
TI  - Sample paper 3: generic drugs first in the list
AB  - We changed the default in a hospital's prescribing system, and counted brand names before and after.
ER  -
"""

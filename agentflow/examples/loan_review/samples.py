"""The demo's applications. They are invented: one each to deny, to doubt and to lend much, and a bad row."""

FILE = "sample-applications.csv"
CONTENT = b"""\
reference,name,amount,duration_months,checking_status,credit_history,savings,employment_since,installment_rate,\
other_debtors,property,other_installment_plans
L-101,Sample Applicant 1,6200,48,A11,A30,A61,A72,4,A101,A124,A141
L-102,Sample Applicant 2,3400,24,A12,A32,A61,A73,3,A101,A123,A143
L-103,Sample Applicant 3,9500,18,A14,A32,A64,A75,1,A103,A121,A143
L-104,Sample Applicant 4,a lot,12,A14,A32,A62,A74,2,A101,A121,A143
"""

"""What the statistics, the tables and the report must all mean alike."""

# The columns that tell estimates apart.
KEY = ["campaign", "outcome"]
# A 95% interval reaches this many standard errors to each side.
Z95 = 1.959963984540054
# The grades of evidence that a holdout backs.
TRUSTED = ("experiment", "calibrated")

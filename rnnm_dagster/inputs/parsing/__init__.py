"""A table's cells as numbers, flags, dates and labels."""

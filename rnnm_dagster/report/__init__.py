"""The HTML report and the spreadsheet export, both made from the published tables."""

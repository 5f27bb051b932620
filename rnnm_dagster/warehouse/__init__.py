"""Where results are kept: table declarations, the DuckDB store, customer-level files and publishing."""

"""File formats. Each module here has `SUFFIXES` and `open_table(path, request)`, and is found by itself."""

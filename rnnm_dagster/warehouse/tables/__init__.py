"""Every table, declared once. `catalogue` lists them."""

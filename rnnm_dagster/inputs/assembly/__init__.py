"""A table and a definition into `Customers`."""

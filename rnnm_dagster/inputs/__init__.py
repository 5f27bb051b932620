"""A home's campaigns and lift tests: found, read into typed customers, and admitted or refused."""

"""Exact nearest-neighbour search with ties."""

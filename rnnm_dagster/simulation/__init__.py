"""Seeded campaigns and portfolios whose true effects are known."""

"""Reading campaigns.yaml, and turning the files and queries that it names into typed customers."""

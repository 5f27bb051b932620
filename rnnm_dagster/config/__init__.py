"""campaigns.yaml: its schema, its defaults and a first draft. Nothing here reads customers."""

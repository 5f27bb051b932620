"""The work behind each asset: read, call the statistics, write. Nothing here knows of Dagster."""

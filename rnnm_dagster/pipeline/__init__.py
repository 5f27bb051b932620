"""The Dagster side: assets, checks, the job, the schedule and the instance."""

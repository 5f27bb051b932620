"""The assets, one module for each group in the UI. Each fills the table of its name."""

from rnnm_dagster.pipeline.assets.publication import refresh_outcome

# Everything leads to the last one.
ASSETS = (*refresh_outcome.ancestors, refresh_outcome)

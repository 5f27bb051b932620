"""What every test can count on: no settings from the developer's shell, and the same examples every run."""

import os

from hypothesis import HealthCheck, settings

for variable in ("RNNM_HOME", "RNNM_DATABASE_URL", "DAGSTER_HOME", "FORCE_COLOR"):
    os.environ.pop(variable, None)
os.environ["MPLBACKEND"] = "agg"

# A first call compiles kernels, so a deadline would fail on a cold cache or a busy machine.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

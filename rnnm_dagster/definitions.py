"""What `dagster dev` and `rnnm ui` load: the home in `RNNM_HOME`, else ./data."""

import dagster as dg

from rnnm_dagster.pipeline.factory import build_definitions

# "Materialize all" takes its executor from here, not from the job. One process per step would take longer to
# start than most steps take to run.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))

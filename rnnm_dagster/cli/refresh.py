"""`rnnm refresh` and `rnnm demo`: running the Dagster job."""

from typing import TYPE_CHECKING, Annotated

import typer

from rnnm_dagster.cli.arguments import AsJson, HomeFolder
from rnnm_dagster.cli.terminal import command_for, complain, note, say, show_json
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home

if TYPE_CHECKING:
    from rnnm_dagster.pipeline.progress import Progress, RefreshResult

_STEPS = {
    "waiting": "Waiting for another refresh to finish",
    "logs": "Reading the logs",
    "log_campaigns": "Building campaigns",
    "raw_campaigns": "Reading",
    "encoded_covariates": "Encoding",
    "matching_scores": "Scoring",
    "projection_att": "Matching",
    "lift_curve": "Following the lift",
    "median_att": "Checking the matches",
    "segment_estimates": "Matching within segments",
    "experiments": "Measuring holdouts",
    "bias_posterior": "Fitting the bias model",
}


def refresh(home_folder: HomeFolder = None, as_json: AsJson = False) -> None:
    """Recompute whatever has changed, and publish the results."""
    home = Home.find(home_folder)
    outcome = _run(home)

    from rnnm_dagster.cli.lifts import show_results
    from rnnm_dagster.published import Results
    from rnnm_dagster.warehouse.results import read_results

    if as_json:
        lifts = Results(home).lifts if outcome.published else []
        show_json({"success": outcome.success, **vars(outcome), "lifts": lifts})
    elif outcome.published:
        tables = read_results(home)
        show_results(tables)
        recomputed = outcome.recomputed.get("median_att", [])
        say(f"Recomputed {len(recomputed)} of {len(tables['campaign_status'])} campaigns.")
        say(f"Report: {home.report}")
    _exit_if_failed(outcome)


def demo(
    home_folder: HomeFolder = None,
    campaigns: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many campaigns: 12 unless set.")
    ] = None,
    holdouts: Annotated[
        int | None, typer.Option(min=0, help="How many of them have a holdout, at most: 5 unless set.")
    ] = None,
    customers: Annotated[
        int | None,
        typer.Option(
            min=1000, max=10_000_000, help="50,000 in each campaign unless set, or 30,000 in the shop."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the simulation.")] = 0,
    logs: Annotated[
        bool, typer.Option("--logs", help="Simulate a shop's logs of sends and orders, in place of tables.")
    ] = False,
) -> None:
    """Run simulated campaigns, and set the estimates against the truth."""
    from rnnm_dagster.cli.lifts import show_results
    from rnnm_dagster.cli.progress import steps
    from rnnm_dagster.simulation.demo import write_demo
    from rnnm_dagster.warehouse.results import read_results

    home = Home.find(home_folder)
    if logs and (campaigns, holdouts) != (None, None):
        raise InputError("The shop of --logs has its own campaigns. Leave out --campaigns and --holdouts.")
    sizes = {"customers": customers or (30_000 if logs else 50_000)}
    if not logs:
        campaigns = campaigns or 12
        sizes |= {"campaigns": campaigns, "holdouts": min(5 if holdouts is None else holdouts, campaigns)}
    step = "Simulating a year" if logs else "Simulating campaigns"
    with steps(step) as tracker:
        truth = write_demo(
            home,
            logs=logs,
            **sizes,
            seed=seed,
            progress=lambda done, total: tracker.show(step, done, total),
        )
    outcome = _run(home)
    if outcome.published:
        show_results(read_results(home), truth)
    if outcome.success:
        say(
            "\nNaive compares the exposed with everyone else. Matched removes the bias that the covariates "
            "show. Corrected also removes the hidden bias that the holdouts reveal. The typical error is the "
            "root mean square distance from the truth.\n"
        )
        say(f"Report: {home.report}")
        say(f"Next: `{command_for('ui', home)}`, or `{command_for('init FILE', home)}` with your own data.")
    _exit_if_failed(outcome)


def _run(home: Home) -> "RefreshResult":
    from rnnm_dagster.cli.progress import steps
    from rnnm_dagster.config.schema import load_config

    # Before Dagster loads or makes a folder, so that a mistyped home or key costs nothing.
    load_config(home)
    with steps("Starting") as tracker:
        from rnnm_dagster.pipeline import launch

        def listen(event: "Progress") -> None:
            if event.campaign and event.seconds is not None:
                tracker.predict(event.campaign, event.seconds)
            if event.stage in _STEPS:
                tracker.show(_STEPS[event.stage], event.done, event.total, event.campaign)
            elif event.stage in ("corrected_lift", "report"):
                tracker.show("Publishing")

        return launch.refresh(home, progress=listen, say=note)


def _exit_if_failed(outcome: "RefreshResult") -> None:
    from rnnm_dagster.refreshing import complaints

    for line in complaints(outcome):
        complain(line)
    if outcome.failed or not outcome.success:
        raise typer.Exit(1)

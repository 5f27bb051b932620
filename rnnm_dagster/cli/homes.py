"""`rnnm init` and `rnnm validate`: starting a home, and checking it."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rnnm_dagster.cli.arguments import AsJson, HomeFolder
from rnnm_dagster.cli.terminal import command_for, complain, say, show_json, show_table
from rnnm_dagster.cli.ui import only_server
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home

if TYPE_CHECKING:
    from rnnm_dagster.inputs.admission import LastGood
    from rnnm_dagster.validation.home import Validation

_ALIKE_SHOWN = 8
_UNUSED_SHOWN = 20


def init(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Logs or campaigns' tables, or a folder of them, to draft from their columns."),
    ] = None,
    home_folder: HomeFolder = None,
) -> None:
    """Start a campaigns.yaml, for you to confirm."""
    from rnnm_dagster.config.draft import SCHEMA_FILE, STARTER
    from rnnm_dagster.config.schema import json_schema
    from rnnm_dagster.inputs.drafting import draft_from_files
    from rnnm_dagster.simulation.demo import DEMO_FOLDER, is_untouched_demo, remove_demo

    home = Home.find(home_folder)
    replaces_demo = is_untouched_demo(home)
    if home.config.exists() and not replaces_demo:
        raise RnnmError(
            f"{home.config} already exists. Add the campaign to it, or start another with --home."
        )
    for file in files or ():
        if replaces_demo and file.resolve().is_relative_to(home.root / DEMO_FOLDER):
            raise RnnmError(f"{file} is part of the demo, which this would replace. Choose another --home.")
    text = draft_from_files(files, home) if files else STARTER
    if replaces_demo:
        with only_server(home):
            remove_demo(home)
        say("Removed the simulated demo. `rnnm demo --home demo` makes it again.")
    (home.root / "campaigns").mkdir(parents=True, exist_ok=True)
    (home.root / SCHEMA_FILE).write_text(json_schema(), encoding="utf-8")
    home.config.write_text(text, encoding="utf-8")
    say(f"Wrote {home.config}")
    say(
        "Confirm each guess in it."
        if files
        else "Put your files in campaigns/ beside it, and name their columns."
    )
    say(f"Then run `{command_for('validate', home)}` and `{command_for('refresh', home)}`.")


def validate(
    home_folder: HomeFolder = None,
    every_column: Annotated[
        bool, typer.Option("--all", help="List every column, also where many were read alike.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Report every problem in a home, and how each column was understood."""
    from rnnm_dagster.cli.logs import show_logs, show_sends
    from rnnm_dagster.cli.progress import steps
    from rnnm_dagster.messages import counted
    from rnnm_dagster.validation.home import validate_home

    home = Home.find(home_folder)
    with steps("Reading campaigns") as tracker:
        validation = validate_home(home, tracker.show, _last_good(home))
    if as_json:
        show_json({"ok": validation.ok, **vars(validation)})
    else:
        show_logs(validation.logs)
        _show_columns(validation, every_column)
        show_sends(validation.campaigns)
        _show_campaigns(validation)
        _show_unused(validation, every_column)
    for problem in validation.problems:
        complain(problem)
    if not validation.ok:
        raise RnnmError(f"{counted(len(validation.problems), 'problem')} to put right.")
    if not as_json:
        campaigns = counted(len(validation.campaigns), "campaign")
        say(f"No problems in {campaigns} and {counted(validation.lift_tests, 'lift test')}.", "green")


def _last_good(home: Home) -> "LastGood | None":
    """From the published results, so that no refresh has to be waited for."""
    from rnnm_dagster.inputs.admission import LastGood
    from rnnm_dagster.warehouse.results import read_results

    if not home.results.exists():
        return None
    tables = read_results(home)
    last = LastGood.from_tables(tables["campaigns"], tables["lift_tests"])
    return replace(last, log_rows=dict(tables["logs"][["log", "rows"]].to_numpy()))


def _show_columns(validation: "Validation", every_column: bool) -> None:
    """Campaigns whose columns were read alike share a table, with their missing values added up."""
    from rnnm_dagster.messages import listing

    alike = defaultdict(list)
    for campaign in validation.campaigns:
        columns = campaign.columns
        if campaign.sends and not every_column:
            # Those built from the logs differ for every campaign, and cannot have been misread.
            columns = columns[columns["understood"] == "in customers"].reset_index(drop=True)
        if len(columns):
            alike[columns.drop(columns="missing").to_csv()].append(replace(campaign, columns=columns))
    for campaigns in alike.values():
        columns = campaigns[0].columns.assign(
            missing=sum(campaign.columns["missing"] for campaign in campaigns)
        )
        rows = []
        for (role, kind, understood), same in columns.groupby(["role", "kind", "understood"], sort=False):
            counts = list(zip(same["column"], same["missing"], strict=True))
            if len(counts) > _ALIKE_SHOWN and not every_column:
                counts[1:] = [(f"and {len(counts) - 1:,} more", same["missing"].iloc[1:].sum())]
            rows += [(name, role, kind, understood, f"{missing:,}") for name, missing in counts]
        title = f"Columns of {listing([campaign.name for campaign in campaigns])}"
        show_table(title, ["column", "role", "kind", "read as", ">missing"], rows)


def _show_campaigns(validation: "Validation") -> None:
    rows = [
        (
            campaign.name,
            *(
                f"{n:,}"
                for n in (campaign.n_treated, campaign.n_control, campaign.n_holdout, campaign.left_out)
            ),
            "has problems" if campaign.problems else "experiment" if campaign.randomised else "ok",
        )
        for campaign in validation.campaigns
        if campaign.problems or not campaign.sends or not campaign.sends["reason"]
    ]
    if rows:
        show_table("Customers", ["campaign", ">exposed", ">unexposed", ">holdout", ">other arms", ""], rows)
    for campaign in validation.campaigns:
        for remark in campaign.notes:
            say(f"{campaign.name}: {remark}")


def _show_unused(validation: "Validation", every_column: bool) -> None:
    """A row per column, with its widest gap in any campaign."""
    from rnnm_dagster.messages import listing

    gaps: dict[str, dict[str, float]] = defaultdict(dict)
    for campaign in validation.campaigns:
        for column, gap in campaign.unused.items():
            gaps[column][campaign.name] = gap
    if not gaps:
        return
    widest = sorted(gaps.items(), key=lambda item: -max(item[1].values()))
    rows = [(column, f"{max(found.values()):.2f}", listing(list(found), 3)) for column, found in widest]
    if len(rows) > _UNUSED_SHOWN and not every_column:
        rows[_UNUSED_SHOWN:] = [(f"and {len(rows) - _UNUSED_SHOWN:,} more", "", "")]
    show_table("Unused columns that differ sharply between the arms", ["column", ">gap", "in"], rows)
    say(
        "The gap is in standard deviations. Add a column to `covariates` if it was known before the "
        "campaign, or the lift will be biased. If it was measured afterwards, list it under `exclude`."
    )

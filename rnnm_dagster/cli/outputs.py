"""Commands that show or save what the last refresh found. None of them estimates anything anew."""

import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rnnm_dagster.cli.arguments import AsJson, Force, HomeFolder
from rnnm_dagster.cli.terminal import complain, figure, say, show_json, show_table
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home

if TYPE_CHECKING:
    from rnnm_dagster.published import Results


def results(home_folder: HomeFolder = None, as_json: AsJson = False) -> None:
    """Show the published lifts."""
    from rnnm_dagster.cli.lifts import show_results
    from rnnm_dagster.messages import by_reason

    tables = _published(Home.find(home_folder))
    if as_json:
        show_json({"lifts": tables.lifts, "money": tables.money, "status": tables.status})
        return
    show_results(tables)
    say(f"Refreshed {tables['refreshes']['refreshed_at'].max():%Y-%m-%d %H:%M} UTC.")
    failed = tables["campaign_status"].query("status == 'failed'")
    for line in by_reason(dict(failed[["campaign", "reason"]].to_numpy()), "{} failed: {}"):
        complain(line)


def report(
    home_folder: HomeFolder = None,
    output: Annotated[
        Path | None, typer.Option(help="Where to write: warehouse/report.html unless set.")
    ] = None,
    show: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    force: Force = False,
) -> None:
    """Write the report, one HTML file that needs no network."""
    from rnnm_dagster.report.export import make_room
    from rnnm_dagster.report.page import render_report
    from rnnm_dagster.warehouse.publish import write_report

    home = Home.find(home_folder)
    html = render_report(_published(home))
    if output:
        make_room(output, force).write_text(html, encoding="utf-8")
    else:
        write_report(home, html)
    path = (output or home.report).resolve()
    say(f"Wrote {path}")
    if show:
        webbrowser.open(path.as_uri())


def plan(
    home_folder: HomeFolder = None,
    outcome: Annotated[str | None, typer.Option(help="Plan for this outcome alone.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say which campaigns should get the next holdouts, how large, and at what cost."""
    from rnnm_dagster.messages import listing, quote

    tables = _published(Home.find(home_folder))
    ranks = tables["holdout_plan"]
    if outcome is not None:
        known = sorted(set(tables["corrected_lift"]["outcome"]))
        if outcome not in known:
            raise InputError(f"--outcome is {quote(outcome)}, but the outcomes are {listing(known)}.")
        ranks = ranks[ranks["outcome"] == outcome]
    if as_json:
        show_json({"plan": ranks})
        return
    if ranks.empty:
        say("Nothing to plan: every campaign has an experiment or is waiting for its lift.")
        return
    headers = [">", "campaign", ">withhold", ">customers", ">narrows by", ">with earlier", ">forgone"]
    for name, rows in ranks.groupby("outcome"):
        cells = [
            (
                str(row.rank),
                row.campaign,
                f"{row.holdout_share:.0%}",
                f"{row.holdout_size:,}",
                figure(row.narrowing, ".1%"),
                figure(row.cumulative_narrowing, ".1%"),
                figure(row.forgone, ",.0f"),
            )
            for row in rows.itertuples()
        ]
        show_table(f"Next holdouts for {name}", headers, cells)
        for reason, ranked in rows.groupby("reason", sort=False)["rank"]:
            say(f"{', '.join(map(str, ranked))}: {reason}")
    say(
        "Narrowing is of the whole portfolio's intervals, given that those above it are run. "
        "Forgone is how much of the outcome is lost by withholding, at today's lift."
    )


def export(
    path: Annotated[
        Path,
        typer.Argument(help="NAME.xlsx for every table, NAME.csv for the lifts, or a folder for CSV files."),
    ],
    home_folder: HomeFolder = None,
    force: Force = False,
) -> None:
    """Save the published results for a spreadsheet."""
    from rnnm_dagster.report.export import export as save
    from rnnm_dagster.report.export import make_room

    written = save(_published(Home.find(home_folder)), make_room(path, force))
    say(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} files in {path}")


def audit(
    campaign: Annotated[str, typer.Argument(help="The campaign's name.")],
    path: Annotated[Path, typer.Argument(help="The .csv or .parquet file to write.")],
    home_folder: HomeFolder = None,
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Who was matched to whom, in place of weights.")
    ] = False,
    outcome: Annotated[
        str | None, typer.Option(help="The outcome of the pairs: the first unless set.")
    ] = None,
    projection: Annotated[
        int | None, typer.Option(min=0, help="The projection of the pairs: 0 unless set.")
    ] = None,
    force: Force = False,
) -> None:
    """Save a campaign's match weights or pairs, by customer id."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: end the name with .csv or .parquet.")
    if not pairs and (outcome is not None or projection is not None):
        raise InputError("--outcome and --projection choose among pairs. Add --pairs, or leave them out.")
    from rnnm_dagster.report.export import make_room, write_csv

    make_room(path, force)

    from rnnm_dagster.pipeline import audit as stored

    home = Home.find(home_folder)
    rows = stored.pairs(home, campaign, outcome, projection or 0) if pairs else stored.weights(home, campaign)
    path.touch()
    path.chmod(0o600)
    if path.suffix.lower() == ".csv":
        write_csv(rows, path)
    else:
        rows.to_parquet(path, index=False)
    say(f"Wrote {len(rows):,} rows to {path}. It identifies customers, so only you may read it.")


def _published(home: Home) -> "Results":
    from rnnm_dagster.published import Results

    return Results(home)

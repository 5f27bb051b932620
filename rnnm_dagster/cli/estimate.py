"""`rnnm estimate`: one file's effect, with no home and no Dagster."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rnnm_dagster.cli.arguments import AsJson
from rnnm_dagster.cli.terminal import figure, note, say, show_json, show_table

if TYPE_CHECKING:
    from rnnm_dagster.matching.result import Estimate


def _column(text: str, metavar: str = "COL") -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Columns")


def _experiment(text: str, metavar: str | None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Experiment")


def _estimator(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Estimator")


def _spelling(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Where the file is ambiguous")


def estimate(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, Parquet or xlsx, with a row per customer.")],
    treatment: Annotated[str, _column("Who was exposed.")],
    outcome: Annotated[list[str], _column("What was measured afterwards. Repeat it for several.")],
    covariates: Annotated[
        list[str] | None, _column("What was known before: names or patterns.", "A,B")
    ] = None,
    treated: Annotated[str | None, _column("The exposed's value, unless 0/1 or yes/no.", "VALUE")] = None,
    control: Annotated[str | None, _column("The controls' value. Other arms are left out.", "VALUE")] = None,
    exclude: Annotated[list[str] | None, _column("What a pattern must not take.", "A,B")] = None,
    id: Annotated[str | None, _column("The customer id, checked for duplicates.")] = None,
    cluster: Annotated[str | None, _column("The household or store, for clustered errors.")] = None,
    exact: Annotated[list[str] | None, _column("Where a match must agree exactly.", "A,B")] = None,
    segments: Annotated[list[str] | None, _column("Also break the effect down by these.", "A,B")] = None,
    placebo: Annotated[str | None, _column("An outcome measured before the campaign.")] = None,
    holdout: Annotated[str | None, _experiment("Who was withheld at random.", "COL")] = None,
    holdout_label: Annotated[str | None, _experiment("Their value, unless 0/1 or yes/no.", "VALUE")] = None,
    holdout_share: Annotated[float | None, _experiment("The share meant to be withheld.", "SHARE")] = None,
    holdout_scope: Annotated[str | None, _experiment("campaign or global.", "SCOPE")] = None,
    ghost: Annotated[str | None, _experiment("Which of them would have been exposed.", "COL")] = None,
    randomised: Annotated[bool, _experiment("Chance alone decided.", None, "--randomised")] = False,
    control_is_offer: Annotated[
        bool, _experiment("The controls got another offer.", None, "--control-is-offer")
    ] = False,
    method: Annotated[str | None, _estimator("guided unless set; rnnm is the published one.")] = None,
    projections: Annotated[int | None, _estimator("Random projections: 50 unless set.")] = None,
    seed: Annotated[int | None, _estimator("Seed of the projections and folds: 0 unless set.")] = None,
    neighbours: Annotated[int | None, _estimator("Controls per exposed customer.")] = None,
    bias_adjust: Annotated[bool, _estimator("Adjust matches by regression.", "--bias-adjust")] = False,
    caliper: Annotated[float | None, _estimator("The farthest match, in standard deviations.")] = None,
    k: Annotated[int | None, _estimator("The dimension to project to.", "--k")] = None,
    projection: Annotated[str | None, _estimator("gaussian or sparse.")] = None,
    decimal: Annotated[str | None, _spelling("The decimal mark: . or ,", "MARK")] = None,
    date_order: Annotated[str | None, _spelling("dmy, mdy or ymd.", "ORDER")] = None,
    encoding: Annotated[str | None, _spelling("Such as cp1251 or shift_jis.", "NAME")] = None,
    sheet: Annotated[str | None, _spelling("The sheet of a workbook.", "NAME")] = None,
    types: Annotated[list[str] | None, _spelling("Each a number, category or date.", "COL=TYPE,")] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate one campaign's effect on the exposed, straight from a file."""
    from rnnm_dagster.api import estimate_campaign
    from rnnm_dagster.cli.progress import steps
    from rnnm_dagster.inputs.discovery import campaign_for_file

    campaign = campaign_for_file(
        file,
        treatment=treatment,
        outcomes=outcome,
        covariates=_names(covariates),
        treated=treated,
        control=control,
        exclude=_names(exclude),
        id=id,
        holdout=holdout,
        holdout_label=holdout_label,
        holdout_share=holdout_share,
        holdout_scope=holdout_scope,
        ghost=ghost,
        control_is_offer=control_is_offer,
        cluster=cluster,
        exact=_names(exact),
        segments=_names(segments),
        placebo=placebo,
        randomised=randomised,
        method=method,
        projections=projections,
        seed=seed,
        neighbours=neighbours,
        bias_adjust=bias_adjust,
        caliper=caliper,
        k=k,
        projection=projection,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        sheet=sheet,
        types={name: kind for name, _, kind in (pair.rpartition("=") for pair in _names(types))},
    )

    def read(notes: tuple[str, ...]) -> None:
        for remark in notes:
            note(remark)
        tracker.show("Scoring")

    with steps("Reading") as tracker:
        found = estimate_campaign(
            campaign,
            note,
            progress=lambda done, total: tracker.show("Matching", done, total),
            forecast=lambda seconds: tracker.predict(campaign.name, seconds),
            on_read=read,
        )
    if as_json:
        records = {name: _record(result) for name, result in found.items()}
        show_json(records if len(outcome) > 1 else records.popitem()[1])
        return
    for result in found.values():
        _show(result)


def _record(result: "Estimate") -> dict[str, Any]:
    (headline,) = result.to_frame().to_dict("records")
    details = ("describes", "checks", "segments", "projection_atts", "experiment")
    left_out = result.origin.customers.left_out if result.origin else 0
    return headline | {"left_out": left_out} | {name: getattr(result, name) for name in details}


def _names(lists: list[str] | None) -> list[str]:
    """Read as CSV, so that a name with a comma in it can be quoted."""
    return [name for row in csv.reader(lists or (), skipinitialspace=True) for name in row if name]


def _show(result: "Estimate") -> None:
    rows = [
        (result.method, f"{result.att:+.4g}", f"{result.se:.3g}", _interval(result)),
        ("raw difference", f"{result.naive_att:+.4g}"),
    ]
    if (held := result.experiment) and not held.fault:
        rows.insert(1, (f"experiment ({held.design})", f"{held.att:+.4g}", f"{held.se:.3g}", _interval(held)))
    title = f"Effect on {result.outcome}, per exposed customer"
    show_table(title, ["", ">effect", ">standard error", ">95% interval"], rows)
    if len(result.segments):
        rows = [
            (row.segment, str(row.level), f"{row.n_treated:,}", figure(row.att, "+.4g"), _interval(row))
            for row in result.segments.itertuples()
        ]
        show_table("By segment", ["segment", "level", ">exposed", ">effect", "95% interval"], rows)
    rows = [(name.replace("_", " "), state, verdict) for state, name, verdict in result.verdicts()]
    show_table("Checks", ["check", "result", "meaning"], rows)
    say(f"This describes {result.describes}, against {result.n_control:,} controls.")
    if held and held.fault:
        say(f"The experiment cannot be used. {held.fault}", "yellow")
    if result.withheld:
        say("The data cannot support this estimate: see the failed checks.", "bold red")
    elif not result.randomised:
        say("Matching's interval covers sampling noise alone. Only a holdout reveals bias.")


def _interval(row: Any) -> str:
    """Or, for a segment that has none, why not."""
    if isinstance(reason := getattr(row, "reason", None), str) and reason:
        return reason
    return f"{row.ci_low:+.4g} to {row.ci_high:+.4g}"

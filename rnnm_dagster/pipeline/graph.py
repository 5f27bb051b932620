"""The asset graph. A step is one function, and the assets that it makes, each with those it is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rnnm_dagster.pipeline.stages import (
    calibration,
    decisions,
    history,
    holdouts,
    ingestion,
    matching,
    publication,
    status,
)


@dataclass(frozen=True)
class Step:
    """It is named after its first asset. `code` is the part of `versions` whose source it runs."""

    group: str
    code: str
    run: Callable[..., None]
    assets: Mapping[str, Sequence[str]]

    @property
    def name(self) -> str:
        return next(iter(self.assets))


# The assets that are files, not tables.
FILES = {
    "results": "warehouse/results.duckdb: the last complete refresh, with no customer rows, for analysts.",
    "report": "warehouse/report.html: one self-contained page, for whoever spends the budget.",
}
PARTITIONED = "projection_att"

_DIAGNOSTICS = ("matching_checks", "balance", "overlap", "segment_lift")
_VALIDATION = ("leave_one_out", "prior_predictive", "prior_sensitivity")
_DECISIONS = ("campaign_money", "increments", "portfolio_totals", "holdout_plan")
_MONEY = ["corrected_lift", "campaigns"]

STEPS = (
    Step(
        "inputs",
        "reading",
        ingestion.ingest,
        {
            "raw_campaigns": ["campaigns"],
            "campaigns": [],
            "campaign_columns": ["campaigns"],
            "lift_tests": [],
        },
    ),
    Step(
        "matching", "matching", matching.encode, {"encoded_covariates": ["raw_campaigns", "campaign_columns"]}
    ),
    Step("matching", "matching", matching.score, {"matching_scores": ["encoded_covariates"]}),
    Step("matching", "matching", matching.project, {PARTITIONED: ["matching_scores"]}),
    Step(
        "matching",
        "matching",
        matching.summarise,
        {name: [PARTITIONED] for name in ("median_att", *_DIAGNOSTICS)},
    ),
    Step(
        "calibration",
        "calibration",
        holdouts.measure,
        {
            "holdout_lift": ["raw_campaigns", "lift_tests", "median_att"],
            # A backfill starts this step as soon as any one of its assets can be made.
            "holdout_checks": ["raw_campaigns", "median_att"],
        },
    ),
    Step("calibration", "calibration", status.settle, {"campaign_status": ["median_att", "holdout_lift"]}),
    Step(
        "calibration",
        "calibration",
        calibration.compare,
        {"discrepancy": ["median_att", "holdout_lift", "campaign_status"]},
    ),
    Step(
        "calibration",
        "calibration",
        calibration.fit,
        {
            "bias_posterior": ["discrepancy"],
            "bias_parameters": ["bias_posterior"],
            "bias_diagnostics": ["bias_posterior"],
        },
    ),
    Step(
        "calibration",
        "calibration",
        calibration.validate,
        {
            "model_checks": ["bias_diagnostics", *_VALIDATION],
            **{name: ["discrepancy"] for name in _VALIDATION},
            "correction_accuracy": ["leave_one_out"],
        },
    ),
    Step(
        "calibration",
        "calibration",
        calibration.correct,
        {"corrected_lift": ["bias_posterior", "median_att"]},
    ),
    Step(
        "decisions",
        "calibration",
        decisions.compare_audiences,
        {"audience_overlap": ["raw_campaigns", "campaign_status"]},
    ),
    Step(
        "decisions",
        "calibration",
        decisions.value,
        {
            "campaign_money": _MONEY,
            "increments": ["corrected_lift"],
            "portfolio_totals": [*_MONEY, "audience_overlap"],
        },
    ),
    Step("decisions", "calibration", decisions.plan, {"holdout_plan": ["discrepancy"]}),
    Step(
        "publication",
        "publication",
        history.record,
        {
            "lift_history": ["corrected_lift"],
            "lift_changes": ["lift_history"],
            "refreshes": ["campaign_status"],
        },
    ),
    Step(
        "publication",
        "publication",
        publication.publish_results,
        {"results": ["corrected_lift", *_DECISIONS, "model_checks", "lift_changes"]},
    ),
    Step("publication", "publication", publication.render_report, {"report": ["results"]}),
)

"""The asset checks. Each is a query for what is wrong, and passes when it finds nothing."""

from dataclasses import dataclass

import dagster as dg

from rnnm_dagster.pipeline.metadata import grid
from rnnm_dagster.pipeline.outcome import HOW_TO_RETRY, UNCONVERGED
from rnnm_dagster.warehouse.store import Store

_SHOWN_FINDINGS = 50


@dataclass(frozen=True)
class AssetCheck:
    """`query` gives a subject, a verdict, and whether the failure keeps a number from being used.

    examined: counts what there was to check, for a check that may have nothing.
    reads: the other assets that it waits for. advice: is shown when it fails.
    """

    asset: str
    name: str
    description: str
    query: str
    examined: str | None = None
    reads: tuple[str, ...] = ()
    advice: str | None = None

    def evaluate(self, store: Store, key: dg.AssetKey) -> dg.AssetCheckResult:
        found = sorted(store.rows(self.query), key=lambda row: (not row[2], row[0]))
        idle = not found and self.examined and store.rows(self.examined) == [(0,)]
        shown = grid(["subject", "verdict"], [row[:2] for row in found[:_SHOWN_FINDINGS]])
        return dg.AssetCheckResult(
            passed=not found,
            description="There was nothing to check." if idle else self.advice if found else None,
            asset_key=key,
            check_name=self.name,
            severity=dg.AssetCheckSeverity.ERROR
            if any(row[2] for row in found)
            else dg.AssetCheckSeverity.WARN,
            metadata={"failures": len(found)} | ({"findings": shown} if found else {}),
        )


def _stored(asset: str, subject: str, table: str, name: str, description: str, *others: str) -> AssetCheck:
    names = ", ".join(f"'{each}'" for each in (name, *others))
    rows = f"FROM {table} WHERE name IN ({names})"
    failed = f"SELECT {subject}, verdict, blocking {rows} AND NOT passed"
    return AssetCheck(
        asset, name, description, failed, f"SELECT count(*) {rows}", (table,) * (table != asset)
    )


def _matching(name: str, description: str) -> AssetCheck:
    return _stored("median_att", "campaign || ': ' || outcome", "matching_checks", name, description)


def _holdout(name: str, description: str, *others: str) -> AssetCheck:
    return _stored("holdout_lift", "campaign", "holdout_checks", name, description, *others)


def _model(name: str, description: str) -> AssetCheck:
    return _stored("model_checks", "outcome", "model_checks", name, description)


_UNREAD = (
    "SELECT campaign, failure, true FROM asset_keys WHERE asset = 'raw_campaigns' AND failure IS NOT NULL"
)
_LIFT_TESTS = (
    "SELECT 'lift tests', facts ->> 'problem' AS problem, true FROM asset_states "
    "WHERE asset = 'lift_tests' AND problem IS NOT NULL"
)
_FAILED = "SELECT campaign, reason, true FROM campaign_status WHERE status = 'failed'"
_UNCONVERGED = f"SELECT outcome, '{UNCONVERGED}', true FROM bias_diagnostics WHERE NOT converged"
_AS_READ = f"This is what the last refresh found. {HOW_TO_RETRY}"

CHECKS = (
    AssetCheck(
        "raw_campaigns",
        "inputs_valid",
        "Every campaign's data could be read and makes sense.",
        _UNREAD,
        advice=_AS_READ,
    ),
    AssetCheck(
        "lift_tests",
        "lift_tests_valid",
        "The lift tests could be read and make sense.",
        _LIFT_TESTS,
        advice=_AS_READ,
    ),
    _matching("balance", "The exposed and their matches are alike in every covariate."),
    _matching("overlap", "The exposed have comparable controls."),
    _matching("effective_sample", "The estimate does not rest on a few much-used controls."),
    _matching("events", "The outcome happens often enough to measure."),
    _matching("stability", "The projections agree."),
    _matching("placebo", "The other covariates explain the arms' gap in the placebo."),
    _matching("post_treatment", "No covariate looks as if it was measured after the treatment."),
    _matching("hidden_confounding", "A weak hidden confounder could not erase the effect."),
    _holdout("sample_ratio", "Each holdout is as large as it was meant to be.", "ghost_ratio"),
    _holdout(
        "imbalance", "Each holdout is like the rest of its audience.", "ghost_imbalance", "post_campaign"
    ),
    _holdout("exposed_members", "Each holdout was exposed far less than the rest of its audience."),
    _holdout("holdout_scope", "No holdout was withheld from other campaigns too."),
    AssetCheck(
        "campaign_status", "campaigns_ok", "No campaign failed, at any stage.", _FAILED, advice=_AS_READ
    ),
    AssetCheck(
        "bias_posterior",
        "convergence",
        "R-hat, effective draws and divergences are in bounds.",
        _UNCONVERGED,
        reads=("bias_diagnostics",),
    ),
    _model("leave_one_out", "The model predicts each holdout from the others."),
    _model("prior_predictive", "The priors allow for the bias that the holdouts show."),
    _model("prior_sensitivity", "The lifts do not lean on the priors."),
    AssetCheck(
        "corrected_lift",
        "none_withheld",
        "The data supports every lift.",
        "SELECT campaign || ': ' || outcome, reason, false FROM corrected_lift WHERE evidence = 'withheld'",
    ),
    AssetCheck(
        "report",
        "refresh_clean",
        "Every campaign and the lift tests came through, and every fit converged.",
        f"{_FAILED} UNION ALL {_LIFT_TESTS} UNION ALL {_UNCONVERGED}",
        advice=_AS_READ,
    ),
)

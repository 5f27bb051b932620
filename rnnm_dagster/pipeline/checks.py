"""The asset checks. Each is a query for what is wrong, and passes when it finds nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from rnnm_dagster.pipeline.metadata import grid
from rnnm_dagster.pipeline.outcome import HOW_TO_RETRY, UNCONVERGED
from rnnm_dagster.report import logs
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables.logs import LOGS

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
    query: str | Callable[[Store], list[tuple]]
    examined: str | None = None
    reads: tuple[str, ...] = ()
    advice: str | None = None

    def evaluate(self, store: Store, key: dg.AssetKey) -> dg.AssetCheckResult:
        rows = store.rows(self.query) if isinstance(self.query, str) else self.query(store)
        found = sorted(rows, key=lambda row: (not row[2], row[0]))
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


def _log(name: str, description: str, find: Callable[[Sequence[Any]], Iterable[logs.Finding]]) -> AssetCheck:
    def query(store: Store) -> list[tuple]:
        return [(*finding, False) for finding in find(list(store.read(LOGS).itertuples()))]

    return AssetCheck("logs", name, description, query, _ANY_LOGS)


def _unreadable(asset: str, subject: str) -> str:
    return (
        f"SELECT '{subject}', facts ->> 'problem' AS problem, true FROM asset_states "
        f"WHERE asset = '{asset}' AND problem IS NOT NULL"
    )


_ANY_LOGS = "SELECT count(*) FROM logs"
_GROUP = "(SELECT facts -> 'control_group' AS own FROM asset_states WHERE asset = 'log_campaigns')"
_NOT_DUE = f"NOT contains(reason, '{logs.DUE}')"
_UNREAD = (
    "SELECT campaign, failure, true FROM asset_keys WHERE asset = 'raw_campaigns' AND failure IS NOT NULL"
)
_LIFT_TESTS = _unreadable("lift_tests", "lift tests")
_FAILED = "SELECT campaign, reason, true FROM campaign_status WHERE status = 'failed'"
_UNCONVERGED = f"SELECT outcome, '{UNCONVERGED}', true FROM bias_diagnostics WHERE NOT converged"
_AS_READ = f"This is what the last refresh found. {HOW_TO_RETRY}"

CHECKS = (
    AssetCheck(
        "logs",
        "logs_valid",
        "Every log could be read.",
        _unreadable("logs", "logs"),
        _ANY_LOGS,
        advice=_AS_READ,
    ),
    _log("no_gaps", "No log of events has days with next to no rows.", logs.gaps),
    _log("not_stalled", "No log of events stops before the other logs do.", logs.stalls),
    _log("ids_join", "Nine in ten of the ids that should be in another log are.", logs.unjoined),
    AssetCheck(
        "log_campaigns",
        "sends_measured",
        "Nine in ten of each campaign's sends are measured, or only wait for their window to close.",
        f"SELECT campaign, CASE WHEN {_NOT_DUE} THEN reason ELSE notes END, false FROM log_campaigns "
        f"WHERE {_NOT_DUE} OR n_measured + n_pending < 0.9 * n_sends",
        "SELECT count(*) FROM log_campaigns",
    ),
    AssetCheck(
        "log_campaigns",
        "control_group_usable",
        "The global control group is large enough, looks random and was withheld.",
        "SELECT 'global control group', 'It is not used. ' || (own ->> 'problem') AS verdict, false "
        f"FROM {_GROUP} WHERE verdict IS NOT NULL",
        f"SELECT count(*) FROM {_GROUP} WHERE own::VARCHAR <> '{{}}'",
    ),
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
    _matching("missed_pattern", "No intricate pattern in the covariates has widened the interval."),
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
        "The data supports every lift that is due.",
        "SELECT campaign || ': ' || outcome, reason, false FROM corrected_lift "
        f"WHERE evidence = 'withheld' AND {_NOT_DUE}",
    ),
    AssetCheck(
        "programme_lift",
        "totals_agree",
        "The campaigns' lifts add up to what the global control group shows, within their error.",
        "SELECT outcome || ': ' || quarter, format('The control group shows {:,.0f}, and the campaigns add "
        "up to {:,.0f}.', total, campaigns_total), false FROM programme_lift WHERE NOT agrees",
        "SELECT count(*) FROM programme_lift",
        advice="Marketing may be missing from the sends, or effects may outlast a window or be paid back.",
    ),
    AssetCheck(
        "report",
        "refresh_clean",
        "Every campaign and the lift tests came through, and every fit converged.",
        f"{_FAILED} UNION ALL {_LIFT_TESTS} UNION ALL {_UNCONVERGED}",
        advice=_AS_READ,
    ),
)

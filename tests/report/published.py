"""Published tables for any kind of portfolio, without the cost of a refresh.

The calibration is the real one, and DuckDB gives every frame its declared columns and types, so a table that
changes shape fails here. One real matching result lends its diagnostics to every campaign.
"""

from functools import cache

import duckdb
import numpy as np
import pandas as pd

from rnnm_dagster.api import estimate
from rnnm_dagster.bias import correct_bias
from rnnm_dagster.checks import Check, checks_frame
from rnnm_dagster.simulation.campaign import simulate_campaign
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

NOW = pd.Timestamp("2026-03-10 06:00")
DAY = pd.Timedelta(days=1)
EXPOSED = 20_000
HOSTILE = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "=SUM(A1:A9)",
    "{=1+1}",
    "$5 off & $10 back {{ 7*7 }}",
    "été/夏 'sale'",
    "x" * 200,
]


def names(count):
    return [f"campaign_{number}" for number in range(count)]


def publish(
    names, *, holdouts=0, withheld=(), stale=(), failed=(), refreshes=1, cost=15_000, margin=1, label="region"
):
    """The first `holdouts` of `names` are tested. Campaign i has a true lift of i % 4 percentage points,
    each conversion is worth 50, and by default each campaign costs what 1.5 points bring in."""
    rows = _summaries(names, holdouts, withheld)
    correction = correct_bias(rows.assign(date="2026-03-01"), priors={"spread_sd": 0.05})
    campaigns = pd.DataFrame({"campaign": names, "conversion": "converted", "revenue": "revenue"})
    campaigns = campaigns.assign(cost=cost, margin=margin)
    money = correction.money(campaigns.assign(stale=campaigns["campaign"].isin(stale)), overlap=0)
    status = pd.DataFrame({"campaign": [*names, *failed], "last_good_at": NOW - DAY})
    status["stale"] = status["campaign"].isin(stale)
    status["status"] = np.where(status["campaign"].isin([*stale, *failed]), "failed", "ok")
    status["reason"] = (status["campaign"] + '.csv: no column "exposed".').where(status["status"] == "failed")
    runs = pd.DataFrame({"refresh_id": np.arange(refreshes) + 1})
    runs["refreshed_at"] = NOW - DAY * (refreshes - runs["refresh_id"])
    history = runs.merge(correction.lift, how="cross")
    moved = history[history["campaign"] == names[0]]
    return declared(
        campaigns=campaigns,
        campaign_status=status,
        refreshes=runs.assign(simulated=False, currency="$", code_version="0.1.0"),
        raw_campaigns=rows[["campaign", "outcome", "n_treated", "n_control"]].assign(
            binary=rows["outcome"] == "converted", n_holdout=0, left_out=0, n_covariates=8
        ),
        **_matching(rows, label),
        holdout_lift=rows.dropna(subset="holdout_att")[["campaign", "outcome", "holdout_att", "holdout_se"]],
        discrepancy=correction.discrepancy,
        bias_posterior=correction.draws,
        bias_parameters=correction.parameters,
        bias_diagnostics=correction.diagnostics,
        model_checks=correction.checks,
        leave_one_out=correction.leave_one_out,
        correction_accuracy=correction.accuracy,
        prior_sensitivity=correction.sensitivity,
        corrected_lift=correction.lift.merge(status[["campaign", "stale"]]),
        increments=money.increments,
        campaign_money=money.campaigns,
        portfolio_totals=money.totals,
        group_totals=money.group_totals,
        holdout_plan=correction.plan(),
        lift_history=history.filter(regex="^(refresh|campaign|outcome|lift|evidence)"),
        money_history=runs.merge(money.campaigns[["campaign", "profit", "verdict"]], how="cross"),
        lift_changes=moved.filter(regex="^(refresh|campaign|outcome|lift$|evidence)").assign(
            previous_lift=2 * moved["lift"],
            change=-moved["lift"],
            previous_evidence=moved["evidence"],
            reason=np.where(moved["refresh_id"] > 1, "new data", "added"),
        ),
    )


def declared(**frames):
    """Every published table as DuckDB gives it back; those not named are empty."""
    assert set(frames) <= {table.name for table in PUBLISHED}
    with duckdb.connect() as connection:
        for table in PUBLISHED:
            columns = ", ".join(f'"{column.name}" {column.type}' for column in table.columns)
            connection.execute(f"CREATE TABLE {table.name} ({columns})")
            if len(frames.get(table.name, ())):
                connection.append(table.name, frames[table.name], by_name=True)
        return {t.name: connection.table(t.name).to_arrow_table().to_pandas() for t in PUBLISHED}


def _summaries(names, holdouts, withheld):
    rng = np.random.default_rng(0)
    place = np.arange(len(names))
    lift, baseline, bias = 0.01 * (place % 4), 0.05, 0.02
    frames = [
        pd.DataFrame(
            {
                "campaign": names,
                "outcome": outcome,
                "naive_att": unit * (lift + 2 * bias),
                "obs_att": unit * (lift + bias + rng.normal(0, 0.0005, len(names))),
                "obs_se": unit * 0.0005,
                "treated_mean": unit * (baseline + lift + bias),
                "holdout_att": np.where(place < holdouts, unit * lift, np.nan),
                "holdout_se": np.where(place < holdouts, unit * 0.001, np.nan),
                "withheld": [
                    "Too few controls are like the exposed." if n in withheld else None for n in names
                ],
                "n_treated": EXPOSED,
                "n_control": 2 * EXPOSED,
            }
        )
        for outcome, unit in (("converted", 1), ("revenue", 50))
    ]
    return pd.concat(frames, ignore_index=True)


@cache
def matched():
    campaign = simulate_campaign(customers=1500, seed=0, base_rate=0.3)
    return estimate(
        campaign.frame,
        treatment="exposed",
        outcome="converted",
        covariates=list(campaign.covariates),
        method="naive",
    )


def _matching(rows, label):
    result, key = matched(), rows[["campaign", "outcome"]]
    median = rows.rename(columns={"obs_att": "att", "obs_se": "se"}).drop(
        columns=["holdout_att", "holdout_se"]
    )
    median = median.assign(
        ci_low=median["att"] - 1.96 * median["se"], ci_high=median["att"] + 1.96 * median["se"]
    )
    spread = pd.DataFrame({"projection": range(50), "z": np.random.default_rng(0).normal(0, 0.3, 50)})
    projections = median.merge(spread, how="cross").eval("att = att + z * se")
    segments = median[["campaign", "outcome", "att", "ci_low", "ci_high", "n_treated"]].assign(
        segment=label, basis="matching"
    )
    segments = segments.eval("lift = att").eval("lift_low = ci_low").eval("lift_high = ci_high")
    segments = segments.assign(
        verdict=np.where(segments["lift"] < 0.025, "lost money", None), heterogeneity_p=0.01
    )
    checks = checks_frame([*result.checks.values(), Check("placebo", False, 0, f'"{label}" moved.')])
    balance = result.balance.assign(feature=[label, *result.balance["feature"][1:]])
    return {
        "median_att": median.assign(method="guided", n_dropped=0),
        "projection_att": projections[["campaign", "outcome", "projection", "att"]],
        "balance": key.merge(balance, how="cross"),
        "overlap": key.merge(result.overlap, how="cross"),
        "matching_checks": key.merge(checks, how="cross"),
        "segment_lift": segments.merge(pd.DataFrame({"level": ["north", label]}), how="cross"),
    }

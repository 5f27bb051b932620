"""The correction on the Complete Journey's real baskets: `python -m benchmarks.calibration_purchases`.

A row is a household at one of six dates. The product sees an eighth of its earlier baskets, and the targeting
sees them all. Portfolios of 30 campaigns, 8 with a holdout, are drawn from a pool of invented campaigns.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import zscore

from benchmarks.calibration import corrected, coverage, rmse
from benchmarks.histories import DAY, baskets
from rnnm_dagster import estimate

VISIBLE, HELD = 0.125, 0.2


def households(orders, rng):
    seen, parts = rng.random(len(orders)) < VISIBLE, []
    first = pd.Timestamp("2017-04-01") + int(rng.integers(30)) * DAY
    for start in (first + 42 * number * DAY for number in range(6)):
        age = (start - orders["at"]) / DAY
        columns = {
            "revenue": orders["amount"] * age.between(-28, 0),
            "all": orders["amount"] * age.between(0, 90),
        }
        for days in (14, 30, 90, 365):
            counted = seen & (age > 0) & (age < days)
            columns |= {f"seen_trips_{days}": counted, f"seen_spend_{days}": orders["amount"] * counted}
        parts.append(pd.DataFrame(columns).groupby(orders["id"]).sum())
    return pd.concat(parts, ignore_index=True)


def campaign(rows, rng, related):
    strength = rng.choice([-1, 1]) * rng.uniform(0.2, 1.2)
    warmth, visible = (
        zscore(np.log1p(rows["all"])),
        np.c_[np.ones(len(rows)), np.log1p(rows.filter(like="seen"))],
    )
    shown = visible @ np.linalg.lstsq(visible, warmth)[0]
    hidden = strength if related else rng.normal(0.3, 0.3)
    chosen = rng.random(len(rows)) < expit(-1 + strength * shown + hidden * (warmth - shown))
    held, lift = rng.random(len(rows)) < HELD, rng.uniform(0, 0.15)
    rows = rows.assign(treated=chosen, revenue=rows["revenue"] * (1 + lift * (chosen & ~held)))
    found = estimate(rows[~held], treatment="treated", outcome="revenue", covariates="seen_*", projections=3)
    sent, ghosts = (rows.loc[chosen & arm, "revenue"] for arm in (~held, held))
    return {
        **{
            "obs_att": found.att,
            "obs_se": found.se,
            "naive_att": found.naive_att,
            "treated_mean": sent.mean(),
        },
        **{"holdout_att": sent.mean() - ghosts.mean(), "holdout_se": np.hypot(sent.sem(), ghosts.sem())},
        **{"holdout_cov": min(sent.sem(), found.se) ** 2, "truth": sent.mean() * lift / (1 + lift)},
        "win_back": strength < 0,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pool", type=int, default=90)
    parser.add_argument("--portfolios", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the pool of campaigns")
    given, orders = parser.parse_args(), baskets()
    rng = np.random.default_rng(given.seed)
    tables = [households(orders, rng) for _ in range(3)]
    for related in (True, False):
        pool = pd.DataFrame(campaign(tables[number % 3], rng, related) for number in range(given.pool))
        results = []
        for seed in range(given.portfolios):
            frame = pool.sample(30, random_state=seed).reset_index(names="campaign").astype({"campaign": str})
            frame.loc[8:, ["holdout_att", "holdout_se", "holdout_cov"]] = np.nan
            results.append(corrected(frame, seed)[8:])
        rows = pd.concat(results)
        for name, own in {"untested": rows, "win-backs": rows[rows["win_back"]]}.items():
            ours, plain = (rmse(own, column) / rmse(own, "obs_att") for column in ("lift", "plain"))
            kind = "related" if related else "unrelated"
            print(
                f"{kind}, {name}: {ours:.2f} of matched (plain {plain:.2f}), {coverage(own):.1%} covered",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""With a global control group and no other holdout: how much of the matched error is left?

    python -m benchmarks.programme [--portfolios 20] [--customers 30000] [--share 0.15] [--exact]

Each portfolio is a year of the simulated shop, taken through the pipeline's own functions without Dagster.
`hidden` has every blast also aimed at intent that no log shows, and `strong` mostly at that.
`mixed` is the demo, where few are.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.logs_accuracy import Memory
from rnnm_dagster.calibration.later_sends import net_of_later_sends
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.posterior import fit_posterior
from rnnm_dagster.calibration.programme import control_group_contrasts, programme_table
from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.logs.building import build_campaign
from rnnm_dagster.logs.index import index_logs
from rnnm_dagster.logs.parts import store_logs
from rnnm_dagster.logs.programme import compare_control_group
from rnnm_dagster.logs.reading import definitions
from rnnm_dagster.logs.records import load_records
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import prepare
from rnnm_dagster.simulation.calendar import CALENDAR
from rnnm_dagster.simulation.shop import write_shop

MIXED = [replace(plan, holdout_share=0) for plan in CALENDAR]
CALENDARS = {
    "hidden": [replace(plan, hidden=0.6) if len(plan.days) == 1 else plan for plan in MIXED],
    "strong": [replace(plan, hidden=2.0) if len(plan.days) == 1 else plan for plan in MIXED],
    "mixed": MIXED,
}


def matched(records, wanted, options):
    rows, gaps = [], []
    for name, definition in wanted.items():
        built = build_campaign(records, name, definition)
        if built.customers is None:
            continue
        sample, row, sound = prepare(built.customers), built.row, {}
        study = sample, stages.fit_scores(sample, options), options
        for outcome, found in stages.summarise(
            *study, stages.match(*study, range(options.projections))
        ).items():
            rows.append(
                {"campaign": name, "outcome": outcome, "withheld": found.withheld}
                | {"obs_att": found.att, "obs_se": found.se, "treated_mean": found.treated_mean}
                | {"control_mean": json.loads(row["usual"]).get(outcome), "triggered": row["triggered"]}
                | {"date": row["first_sent_at"] + (row["last_sent_at"] - row["first_sent_at"]) / 2}
                | records.index.campaigns[name]
            )
            if not found.withheld:
                sound[outcome] = {"weights": found.weights, "figures": {}}
        gaps.append(stages.follow(*study, built.follow_up, sound)[1].assign(campaign=name))
    return net_of_later_sends(pd.DataFrame(rows), pd.concat(gaps))


def measure(kind, seed, given):
    with tempfile.TemporaryDirectory() as folder:
        keys = {"customers": given.customers, "control_share": given.share, "seed": seed}
        shop, home, files = write_shop(folder, calendar=CALENDARS[kind], **keys), Home(Path(folder)), Memory()
        config = load_config(home)
        parts, _ = store_logs(home, config.logs, "", {}, files, lambda *_: None)
    index = index_logs(config.logs, parts, files)
    wanted = definitions(config, index)
    records = load_records(config.logs, index, wanted, files)
    rows = matched(records, wanted, Options(projections=given.projections))
    return rows, compare_control_group(records)["outcomes"], shop.truth, shop.marketing.set_index("day")


def score(rows, measured, truth, marketing, exact):
    """A row for each campaign's lift, and one for the total revenue."""
    portfolio = prepare_portfolio(
        rows, attributes=["channel"], contrasts=partial(control_group_contrasts, measured)
    )
    draws = fit_posterior(portfolio, seed=0).draws
    lifts = corrected_lift(portfolio, None if exact else draws)
    whole = programme_table(measured, portfolio, draws, 0).query("outcome == 'revenue'").iloc[-1]
    true = marketing["revenue"][
        (marketing.index >= whole["starts_at"]) & (marketing.index < whole["ends_at"])
    ]
    lifts = lifts.assign(obs_att=rows["obs_att"]).merge(truth).dropna(subset="lift")
    return lifts, whole.to_dict() | {"true": true.sum()}


def report(kind, lifts, totals):
    print(f"{kind}, {len(totals)} portfolios")
    for outcome, own in lifts.groupby("outcome"):
        before, after = (np.sqrt(np.mean((own[name] - own["att"]) ** 2)) for name in ("obs_att", "lift"))
        covered = own["att"].between(own["lift_low"], own["lift_high"]).mean()
        print(f"  {outcome}: RMSE {after:.3g}, {after / before:.2f} of the matched; coverage {covered:.0%}")
    covered = [
        totals["true"].between(totals[f"{one}_low"], totals[f"{one}_high"]) for one in ("total", "campaigns")
    ]
    print(
        f"  revenue covered by the group in {covered[0].sum()}, by the campaigns in {covered[1].sum()}; "
        f"they agree in {totals['agrees'].sum()}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portfolios", type=int, default=20)
    parser.add_argument("--customers", type=int, default=30_000)
    parser.add_argument("--share", type=float, default=0.15)
    parser.add_argument("--projections", type=int, default=2)
    parser.add_argument("--kinds", nargs="+", default=list(CALENDARS), choices=list(CALENDARS))
    parser.add_argument("--exact", action="store_true", help="Score the lifts before they are pooled.")
    given = parser.parse_args()
    for kind in given.kinds:
        scored = [score(*measure(kind, seed, given), given.exact) for seed in range(given.portfolios)]
        report(kind, pd.concat(one for one, _ in scored), pd.DataFrame(one for _, one in scored))


if __name__ == "__main__":
    main()

"""The global control group, in a shop where each send adds one order of a known amount."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.programme import Programme, control_group_contrasts, programme_lift
from rnnm_dagster.logs.programme import compare_control_group
from tests.logs.shop import FIRST_ID, Shop, day, orders

IDS = pd.Series(FIRST_ID + np.arange(4000))
GROUP = IDS.sample(frac=0.25, random_state=0)
EFFECTS, DAYS = {"spring": 60.0, "summer": 30.0}, {"spring": 85.375, "summer": 130.375}
ORDERS = orders(customers=len(IDS), days=183)


def measure(root, group=GROUP, leak=0.0, events=ORDERS, joined=None, **dates):
    rng, parts = np.random.default_rng(1), []
    for name, on in DAYS.items():
        who = IDS[rng.random(len(IDS)) < 0.6 * np.where(IDS.isin(group), leak, 1)]
        parts.append(pd.DataFrame({"customer": who, "campaign": name, "at": day(on)}))
    sends = pd.concat(parts, ignore_index=True)
    delay = pd.to_timedelta(rng.integers(1, 14 * 86_400, len(sends)), "s")
    caused = sends[["customer"]].assign(at=sends["at"] + delay, amount=sends["campaign"].map(EFFECTS))
    everybody = pd.DataFrame({"customer": IDS, "since": day(-100), "region": "north"})
    shop = Shop(root).write(
        sends=sends,
        orders=pd.concat([events, caused]),
        customers=pd.concat([everybody, joined]),
        holdouts=pd.DataFrame({"customer": group, "campaign": None, **dates}).astype({"campaign": "string"}),
    )
    return compare_control_group(shop.set("holdouts", **{name: name for name in dates}).records()), caused


def summaries(**columns):
    """Matched estimates that are too high by half of their baseline."""
    true = np.array([*EFFECTS.values()])
    rows = {"campaign": [*EFFECTS], "outcome": "revenue", "obs_att": true + 20, "obs_se": 2.0}
    return pd.DataFrame(rows | {"treated_mean": true + 60} | columns)


def corrected(measured, rows):
    contrasts = partial(control_group_contrasts, measured["outcomes"])
    return corrected_lift(prepare_portfolio(rows, contrasts=contrasts), None).set_index("campaign")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return measure(tmp_path_factory.mktemp("programme"))


def test_the_total_is_what_the_sends_added_and_wrong_lifts_disagree_with_it(plain):
    measured, caused = plain
    lifts, true = summaries(evidence="calibrated"), np.array([[*EFFECTS.values()]])
    table = programme_lift(measured["outcomes"]["revenue"], lifts, true).set_index("quarter")
    added = caused.groupby(caused["at"].dt.to_period("Q").astype(str))["amount"].sum()
    added["all"] = added.sum()
    assert added.between(table["total_low"], table["total_high"]).all()
    assert table.loc["all", "total_low"] > 0.5 * added["all"]
    assert table.loc["all", "campaigns_total"] == pytest.approx(added["all"], rel=0.01)
    assert table["agrees"].all()
    assert not programme_lift(measured["outcomes"]["revenue"], lifts, 1.5 * true)["agrees"].iloc[-1]


@pytest.mark.parametrize("leak", [0, 0.4])
def test_the_group_alone_corrects_every_campaign(tmp_path, leak):
    measured, _ = measure(tmp_path, leak=leak)
    gaps = Programme(measured["outcomes"]["revenue"]).gaps_of(pd.Series([*EFFECTS]))
    assert gaps.sum(axis=0) == pytest.approx(0.6 * (1 - leak), abs=0.04)
    lifts = corrected(measured, summaries())
    assert set(lifts["evidence"]) == {"calibrated"}
    assert pd.Series(EFFECTS).between(lifts["lift_low"], lifts["lift_high"]).all()
    assert lifts["lift"].to_dict() == pytest.approx(EFFECTS, abs=10)


@pytest.mark.parametrize("other", [{"withheld": ["No overlap.", None]}, {"randomised": [True, False]}])
def test_a_campaign_that_is_not_modelled_is_not_credited_to_the_rest(plain, other):
    summer = corrected(plain[0], summaries(obs_att=[60.0, 50.0], **other)).loc["summer"]
    assert summer["lift_low"] < EFFECTS["summer"] < summer["lift_high"] < 50


def test_newcomers_who_were_never_in_the_draw_are_left_out(tmp_path, plain):
    joined = pd.DataFrame({"customer": IDS[:1000] + len(IDS), "since": day(100), "region": "north"})
    theirs = joined[["customer"]].assign(at=day(150), amount=500.0)
    measured, _ = measure(tmp_path, events=pd.concat([ORDERS, theirs]), joined=joined)
    expected = plain[0]["outcomes"]["revenue"]["periods"]["att"]
    assert measured["outcomes"]["revenue"]["periods"]["att"] == pytest.approx(expected)


def test_only_days_with_members_and_events_are_compared(tmp_path):
    events = ORDERS[~ORDERS["at"].between(day(105), day(112))]
    measured, _ = measure(tmp_path, events=events, **{"from": day(70), "until": day(160)})
    periods = Programme(measured["outcomes"]["revenue"]).periods
    since, until = (pd.to_datetime(periods[edge], unit="s") for edge in ("since", "until"))
    assert day(153) < until.max() <= day(160)
    assert not ((since < day(112)) & (until > day(105))).any()


def test_the_errors_are_those_between_random_groups(tmp_path):
    sends = pd.DataFrame({"customer": IDS[:200], "campaign": "spring", "at": day(85.375)})
    holdouts = pd.DataFrame({"customer": GROUP, "campaign": ""})
    records, scores = Shop(tmp_path).write(orders=ORDERS, sends=sends, holdouts=holdouts).records(), []
    unsent = np.flatnonzero(np.diff(records.sends.starts) == 0)
    for seed in range(40):
        records.holdouts["who"] = np.random.default_rng(seed).choice(unsent, len(GROUP), replace=False)
        own = Programme(compare_control_group(records)["outcomes"]["revenue"])
        scores.append(own.att.sum() / np.sqrt(own.covariance.sum()))
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"group": GROUP[:60]}, "60 members"),
        ({"group": ORDERS["customer"][:900].drop_duplicates()}, "already differed"),
        ({"leak": 1}, "sent about as much"),
    ],
)
def test_an_unsound_group_is_not_used(tmp_path, keys, cause):
    measured, _ = measure(tmp_path, **keys)
    assert cause in measured["problem"]
    assert "outcomes" not in measured

"""Levels with known effects and a known bias."""

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.calibration.segments import Whole, split_lift

SHARE = np.array([0.4, 0.3, 0.2, 0.1])
BASELINE = np.array([2.0, 5.0, 10.0, 30.0])


def trial(seed, effects, *, bias=0.2, uneven=0.0, noise=0.03, randomised=False, unseen=()):
    """The campaign's lift is known to within its noise and, if matched, a quarter of the bias."""
    rng = np.random.default_rng(seed)
    se = noise * np.sqrt(BASELINE / SHARE)
    errors = se * rng.standard_normal((2, 4)) / np.sqrt(2)
    hidden = 0 if randomised else bias * BASELINE * (1 + uneven * rng.standard_normal(4))
    mean = BASELINE + hidden + effects + errors[0]
    att, total_se = mean - BASELINE - errors[1], np.linalg.norm(SHARE * se)
    doubt = 0 if randomised else bias * (SHARE @ BASELINE) / 4
    centre = SHARE @ (att - hidden) + doubt * rng.standard_normal()
    draws = rng.normal(centre, np.hypot(total_se, doubt), 1000)
    levels = pd.DataFrame({"share": SHARE, "treated_mean": mean, "se": se, "holdout_se": se})
    levels["att"], levels["holdout_att"] = (np.nan, att) if randomised else (att, np.nan)
    levels.loc[list(unseen), ["att", "holdout_att", "treated_mean"]] = np.nan
    return split_lift(levels, Whole(draws, SHARE @ att, total_se, SHARE @ mean), rng), draws, att


@pytest.mark.parametrize("unseen", [(), (3,), (0, 1, 2), (0, 1, 2, 3)])
@pytest.mark.parametrize("randomised", [False, True])
def test_levels_add_up_in_every_draw(unseen, randomised):
    split, draws, _ = trial(0, np.array([0, 1, 2, 3]), unseen=unseen, randomised=randomised)
    np.testing.assert_allclose(split.draws @ SHARE, draws)
    assert np.isnan(split.heterogeneity_p) == (len(unseen) > 2)


@pytest.mark.parametrize(
    "effects", [np.zeros(4), np.full(4, 0.5), 0.1 * BASELINE, np.array([1, 0, -1, 0.5])], ids=str
)
@pytest.mark.parametrize("design", [{}, {"uneven": 0.3}, {"randomised": True}], ids=str)
def test_intervals_cover_and_the_test_tells_alike_from_different(effects, design):
    splits = [trial(seed, effects, **design)[0] for seed in range(60)]
    low, high = np.quantile([split.draws for split in splits], [0.025, 0.975], axis=1)
    assert ((low < effects) & (effects < high)).mean() > 0.88
    differ = np.mean([split.heterogeneity_p < 0.05 for split in splits])
    if np.ptp(effects) == 0:
        assert differ < 0.12
    elif "randomised" in design or effects.min() < 0:
        assert differ > 0.5


def test_the_bias_comes_off_in_proportion_to_the_baselines():
    found = [trial(seed, np.zeros(4), noise=0.01) for seed in range(40)]
    assert all((att > 0.3).all() for _, _, att in found)
    np.testing.assert_allclose(np.mean([split.draws for split, _, _ in found], axis=(0, 1)), 0, atol=0.15)


def test_like_levels_are_shrunk_together():
    found = [trial(seed, np.ones(4), noise=0.2, randomised=True) for seed in range(60)]
    shrunk = np.mean([(split.draws.mean(axis=0) - 1) ** 2 for split, _, _ in found])
    assert shrunk < 0.4 * np.mean([(att - 1) ** 2 for _, _, att in found])


def test_a_lone_level_that_clearly_differs_is_not_shrunk_away():
    rng, effects = np.random.default_rng(0), np.r_[np.ones(19), 6]
    levels = pd.DataFrame({"share": 0.05, "holdout_att": effects, "holdout_se": 1.0})
    levels[["treated_mean", "att", "se"]] = np.nan
    whole = Whole(rng.normal(effects.mean(), 20**-0.5, 2000), np.nan, np.nan, np.nan)
    assert split_lift(levels, whole, rng).draws[:, -1].mean() > 5

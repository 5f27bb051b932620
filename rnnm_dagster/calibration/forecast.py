"""How uncertain one outcome's campaigns will be after holdouts that have not been run yet.

The posterior draws are sorted by the spread into strata, each taken as a normal. Possible readings of a
holdout are simulated from the draws. Each updates every stratum, and reweights them by what it says of the
spread.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.portfolio import OutcomeModel
from rnnm_dagster.calibration.posterior import draws_of, effect_names

STRATA, FUTURES, PRIOR_DRAWS = 8, 400, 4000


class Forecast:
    """Of the incremental outcome. covariance: of each campaign's holdout with its matched estimate.

    published: the draws are those of the published intervals, and not the prior's, which serve only to rank.
    """

    def __init__(self, outcome: OutcomeModel, draws: pd.DataFrame, covariance: Floats) -> None:
        self._rng, evidence, scale = np.random.default_rng(0), outcome.evidence, outcome.scale
        values = draws_of(draws, outcome.name, ["spread", *outcome.terms, *effect_names(outcome)])
        self.published = values is not None
        values = self._prior(outcome) if values is None else values
        values = values[np.argsort(values[:, 0])][: len(values) // STRATA * STRATA]
        spread, terms, effects = np.split(values, [1, 1 + len(outcome.terms)], axis=1)
        self.lift = scale.from_model(effects.mean(axis=0))
        self._step = scale.step(self.lift)
        self._worth = outcome.rows["n_treated"].to_numpy() * self._step * outcome.pooled

        # Part of the matched estimate's error comes back in the holdout, and the rest of its noise is new.
        shared = covariance / self._step**2
        slope = shared / (evidence.obs_var + spread**2)
        readings = effects + slope * (evidence.obs - effects - terms @ outcome.model.design.T)
        self._known = (shared * slope).mean(axis=0)
        both = np.hstack([effects * self._worth, readings])
        self._n = effects.shape[1]
        self._futures = readings[np.arange(FUTURES) * len(readings) // FUTURES]
        strata = both.reshape(STRATA, -1, both.shape[1])
        means = strata.mean(axis=1, keepdims=True)
        self._roots = (strata - means) / np.sqrt(strata.shape[1])
        self._means = np.repeat(means, FUTURES, axis=1)
        self._log_weights = np.zeros((STRATA, FUTURES))

    def _prior(self, outcome: OutcomeModel) -> Floats:
        model, normal = outcome.model, self._rng.standard_normal
        spread = np.abs(normal((PRIOR_DRAWS, 1))) * model.spread_sd
        terms = normal((PRIOR_DRAWS, len(model.term_sd))) * model.term_sd
        own = normal((PRIOR_DRAWS, len(model.design))) * np.sqrt(spread**2 + model.evidence.obs_var)
        return np.hstack([spread, terms, model.evidence.obs - terms @ model.design.T - own])

    def _noise(self, se: Floats) -> Floats:
        return (se / self._step) ** 2 - self._known

    def gains(self, se: Floats) -> Floats:
        """(shares, campaigns): roughly, the share of the summed variances that each holdout would remove."""
        gains, noise, total = np.zeros_like(se), self._noise(se), (self._roots[..., : self._n] ** 2).sum()
        for root in self._roots:
            totals, readings = np.split(root, 2, axis=1)
            explained = (np.linalg.multi_dot([totals, totals.T, readings]) * readings).sum(axis=0)
            gains += explained / ((readings**2).sum(axis=0) + noise)
        return gains / total

    def run(self, campaign: int, se: float) -> None:
        """Take a holdout as run: a square-root Kalman update (Potter's) of each stratum."""
        noise, column = self._noise(np.full(self._n, se))[campaign], self._n + campaign
        seen = self._futures[:, campaign] + np.sqrt(noise) * self._rng.standard_normal(FUTURES)
        for root, means, log_weights in zip(self._roots, self._means, self._log_weights, strict=True):
            own, surprise = root[:, column].copy(), seen - means[:, column]
            variance = own @ own + noise
            gain = own @ root / variance
            log_weights -= 0.5 * (np.log(variance) + surprise**2 / variance)
            means += np.outer(surprise, gain)
            root -= np.outer(own, gain) / (1 + np.sqrt(noise / variance))

    def uncertainty(self) -> tuple[float, float]:
        """To expect: the root sum of squares of the campaigns' standard deviations, and their total's."""
        weights = softmax(self._log_weights, axis=0)

        def expected(means: Floats, roots: Floats) -> float:
            apart = ((means - (weights[..., None] * means).sum(axis=0)) ** 2).sum(axis=2)
            within = (roots**2).sum(axis=(1, 2))[:, None]
            return float(np.sqrt((weights * (apart + within)).sum(axis=0)).mean())

        parts = self._means[..., : self._n], self._roots[..., : self._n]
        return expected(*parts), expected(*(part.sum(axis=2, keepdims=True) for part in parts))

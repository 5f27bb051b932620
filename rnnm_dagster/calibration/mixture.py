"""Mixtures of normal distributions: what every quantity of the bias model is, over the unknown spread."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from rnnm_dagster.calibration.frames import Floats


@dataclass(frozen=True)
class Mixture:
    """One mixture per column. Arrays are (components, columns); weights may be (components, 1)."""

    weights: Floats
    means: Floats
    variances: Floats

    @property
    def mean(self) -> Floats:
        return (self.weights * self.means).sum(axis=0)

    @property
    def variance(self) -> Floats:
        return (self.weights * (self.variances + (self.means - self.mean) ** 2)).sum(axis=0)

    def cdf(self, values: Floats) -> Floats:
        return (self.weights * ndtr((values - self.means) / np.sqrt(self.variances))).sum(axis=0)

    def quantile(self, level: float) -> Floats:
        # Chebyshev's inequality brackets the quantile, and bisection needs no smoothness.
        reach = np.sqrt(self.variance / min(level, 1 - level))
        value = self.mean
        for _ in range(28):
            reach = reach / 2
            value = value + np.where(self.cdf(value) < level, reach, -reach)
        return value

    def interval(self) -> tuple[Floats, Floats]:
        """The central 95% interval."""
        return self.quantile(0.025), self.quantile(0.975)


@dataclass(frozen=True)
class Sampled:
    """Draws, (samples, columns), that are summarised as a `Mixture` is."""

    draws: Floats

    @property
    def mean(self) -> Floats:
        return self.draws.mean(axis=0)

    @property
    def variance(self) -> Floats:
        return self.draws.var(axis=0)

    def interval(self) -> tuple[Floats, Floats]:
        low, high = np.quantile(self.draws, [0.025, 0.975], axis=0)
        return low, high

"""The hierarchical bias model of one outcome, on the model's scale, and its exact posterior.

    obs ~ N(τ + ξ, obs_var)     holdout ~ N(τ, holdout_var)     ξ ~ N(x·β, s²)     flat prior on τ

β holds the average bias and the attributes' effects. Given the spread s everything is Gaussian, so a
posterior is a set of weights on a grid of spreads: exact ones, or the share of the sampler's draws.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.mixture import Mixture
from rnnm_dagster.calibration.scales import PriorScales

GRID = 256


def decorrelate(loadings: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Variances and axes of loadings·loadingsᵀ + diag(noise). Adding s²·I leaves the axes alone."""
    variances, axes = np.linalg.eigh(loadings @ loadings.T + np.diag(noise))
    return np.maximum(variances, noise.min(initial=np.inf)), axes


@dataclass(frozen=True)
class BiasModel:
    """design: (campaigns, terms). The other arrays are (campaigns,); the holdout's count where `trains`."""

    design: Floats
    obs: Floats
    obs_var: Floats
    holdout: Floats
    holdout_var: Floats
    covariance: Floats
    trains: NDArray[np.bool_]
    priors: PriorScales

    @cached_property
    def discrepancy(self) -> Floats:
        """(holdouts,)"""
        return (self.obs - self.holdout)[self.trains]

    @cached_property
    def noise(self) -> Floats:
        """The sampling variance of each discrepancy, kept above zero for perfectly correlated estimates."""
        total = self.obs_var + self.holdout_var
        return np.maximum(total - 2 * self.covariance, 1e-9 * total)[self.trains]

    @cached_property
    def term_sd(self) -> Floats:
        return np.r_[self.priors.mean_sd, np.full(self.design.shape[1] - 1, self.priors.attribute_sd)]

    @cached_property
    def loadings(self) -> Floats:
        """(campaigns, terms): the design in units of each term's prior."""
        return self.design * self.term_sd

    @cached_property
    def _rotation(self) -> tuple[Floats, Floats]:
        return decorrelate(self.loadings[self.trains], self.noise)

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """Nodes and widths: even where the spread is lost in the noise, and geometric beyond."""
        prior = self.priors.spread_sd
        knee = np.sqrt(self.noise.min(initial=prior**2)) / 2
        top = 6 * prior + 2 * np.sqrt(prior * np.linalg.norm(self.discrepancy))
        steps = (np.arange(GRID) + 0.5) / GRID * np.arcsinh(top / knee)
        return knee * np.sinh(steps), np.cosh(steps)

    @property
    def spreads(self) -> Floats:
        return self._grid[0]

    @cached_property
    def _precision(self) -> Floats:
        """(grid, holdouts): of the discrepancies along their axes."""
        return 1 / (self._rotation[0] + self.spreads[:, None] ** 2)

    @cached_property
    def _log_prior(self) -> Floats:
        return np.log(self._grid[1]) - 0.5 * (self.spreads / self.priors.spread_sd) ** 2

    @cached_property
    def _log_posterior(self) -> Floats:
        rotated = self.discrepancy @ self._rotation[1]
        return self._log_prior + 0.5 * (np.log(self._precision) - rotated**2 * self._precision).sum(axis=1)

    @cached_property
    def weights(self) -> Floats:
        """The exact posterior of the spread. With no holdouts it is the prior."""
        return softmax(self._log_posterior)

    def weights_of(self, spread_draws: Floats) -> Floats:
        """The share of the draws that is nearest to each node."""
        nearest = np.searchsorted((self.spreads[1:] + self.spreads[:-1]) / 2, spread_draws)
        return np.bincount(nearest, minlength=GRID) / len(spread_draws)

    @cached_property
    def _cross(self) -> Floats:
        """(campaigns, holdouts): prior covariance of each expected bias with the rotated discrepancies."""
        return self.loadings @ (self.loadings[self.trains].T @ self._rotation[1])

    @cached_property
    def _expected_bias(self) -> tuple[Floats, Floats]:
        """Mean and variance of x·β given each spread, (grid, campaigns)."""
        means = (self._precision * (self.discrepancy @ self._rotation[1])) @ self._cross.T
        variances = (self.loadings**2).sum(axis=1) - self._precision @ (self._cross**2).T
        return means, np.maximum(variances, 0)

    def predicted_bias(self) -> Mixture:
        """The bias of a new campaign with the attributes of each of these."""
        means, variances = self._expected_bias
        return Mixture(self.weights[:, None], means, variances + self.spreads[:, None] ** 2)

    def combine(self, spreads: Floats, expected_bias: Floats) -> tuple[Floats, Floats, Floats]:
        """Given s (n,) and x·β (n, campaigns): the weight λ, and the mean and variance of τ."""
        variance = self.obs_var + spreads[:, None] ** 2
        weight = np.ones_like(variance)
        mean = self.obs - expected_bias
        held = self.trains
        holdout, holdout_var, covariance = self.holdout[held], self.holdout_var[held], self.covariance[held]
        total = self.noise + spreads[:, None] ** 2
        weight[:, held] = (holdout_var - covariance) / total
        mean[:, held] = holdout + weight[:, held] * (mean[:, held] - holdout)
        variance[:, held] = np.maximum(variance[:, held] * holdout_var - covariance**2, 0) / total
        return weight, mean, variance

    def shrinkage(self, weights: Floats) -> Floats:
        """The posterior mean of λ; 1 without a holdout."""
        return weights @ self.combine(self.spreads, self._expected_bias[0])[0]

    def effects(self, weights: Floats) -> Mixture:
        """The posterior of each campaign's τ."""
        used = weights > 1e-12
        bias, bias_var = (moment[used] for moment in self._expected_bias)
        weight, mean, variance = self.combine(self.spreads[used], bias)
        return Mixture(weights[used, None], mean, variance + weight**2 * bias_var)

    def effect_covariance(self) -> Floats:
        """(campaigns, campaigns). The variances are exact; between campaigns λ is taken at its mean."""
        means = self._expected_bias[0]
        centred = means - self.weights @ means
        shared = self.loadings @ self.loadings.T + (centred.T * self.weights) @ centred
        shared -= (self._cross * (self.weights @ self._precision)) @ self._cross.T
        weight = self.shrinkage(self.weights)
        shared *= np.outer(weight, weight)
        return shared + np.diag(np.maximum(self.effects(self.weights).variance - np.diag(shared), 0))

    def draw_terms(self, spreads: Floats, rng: np.random.Generator) -> Floats:
        """(n, terms): an exact draw of β for each spread, by conditioning a draw from the prior."""
        variances, axes = self._rotation
        loadings, squared = self.loadings[self.trains], spreads[:, None] ** 2
        prior = rng.standard_normal((len(spreads), loadings.shape[1]))
        noise = rng.standard_normal((len(spreads), len(loadings))) * np.sqrt(self.noise + squared)
        surprise = (self.discrepancy - prior @ loadings.T - noise) @ axes
        return (prior + (surprise / (variances + squared)) @ (axes.T @ loadings)) * self.term_sd

    def prior_predictive(self) -> Mixture:
        """Each holdout's discrepancy, before any was seen."""
        variances = (self.loadings[self.trains] ** 2).sum(axis=1) + self.noise + self.spreads[:, None] ** 2
        return Mixture(softmax(self._log_prior)[:, None], np.zeros_like(variances), variances)

    def leave_one_out(self) -> Mixture:
        """Each holdout's discrepancy, given all the others, from the inverse covariance at each spread."""
        axes = self._rotation[1]
        variances = 1 / (self._precision @ (axes**2).T)
        errors = variances * ((self._precision * (self.discrepancy @ axes)) @ axes.T)
        log_weights = self._log_posterior[:, None] + 0.5 * (np.log(variances) + errors**2 / variances)
        return Mixture(softmax(log_weights, axis=0), self.discrepancy - errors, variances)

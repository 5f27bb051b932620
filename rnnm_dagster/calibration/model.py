"""The bias model of one outcome with a flat prior on each effect, and its exact posterior.

    obs ~ N(τ + ξ, ·)     randomised ~ N(gaps·τ, ·)     ξ ~ N(x·β, s²)

β holds the average bias and the attributes' effects. Given the spread s everything is Gaussian, so the
posterior is a set of weights on a grid of spreads. The checks use it, and `sampler` adds the pooling of τ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.special import logsumexp, softmax

from rnnm_dagster.calibration.evidence import Evidence
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.mixture import Mixture

GRID = 256


@dataclass(frozen=True)
class BiasModel:
    """design: (campaigns, terms). term_sd, spread_sd: the priors' scales."""

    evidence: Evidence
    design: Floats
    term_sd: Floats
    spread_sd: float

    @cached_property
    def discrepancy(self) -> Floats:
        """What the matched estimates say of each randomised one, less that one."""
        return self.evidence.gaps @ self.evidence.obs - self.evidence.randomised

    @cached_property
    def _shared_noise(self) -> Floats:
        """(estimates, discrepancies): the covariance of their sampling errors."""
        noise, n = self.evidence.noise, len(self.design)
        return (noise[:, :n] @ self.evidence.gaps.T - noise[:, n:]).toarray()

    @cached_property
    def noise(self) -> Floats:
        """The sampling covariance of the discrepancies."""
        n = len(self.design)
        return self.evidence.gaps @ self._shared_noise[:n] - self._shared_noise[n:]

    @cached_property
    def loadings(self) -> Floats:
        """(campaigns, terms): the design in units of each term's prior."""
        return self.design * self.term_sd

    @cached_property
    def _seen(self) -> Floats:
        """(discrepancies, terms): their loadings."""
        return self.evidence.gaps @ self.loadings

    @cached_property
    def _rotation(self) -> tuple[Floats, Floats]:
        """Along these axes the discrepancies are independent, with variances 1 + s² × the first array."""
        gaps = self.evidence.gaps
        if not len(self.discrepancy):
            return np.zeros(0), np.zeros((0, 0))
        rates, axes = eigh((gaps @ gaps.T).toarray(), self._seen @ self._seen.T + self.noise)
        return np.maximum(rates, 0), axes

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """Nodes and widths: even where the spread is lost in the noise, and geometric beyond."""
        prior = self.spread_sd
        knee = np.sqrt(np.diag(self.noise).min(initial=prior**2)) / 2
        top = 6 * prior + 2 * np.sqrt(prior * np.linalg.norm(self.discrepancy))
        steps = (np.arange(GRID) + 0.5) / GRID * np.arcsinh(top / knee)
        return knee * np.sinh(steps), np.cosh(steps)

    @property
    def spreads(self) -> Floats:
        return self._grid[0]

    @cached_property
    def _precision(self) -> Floats:
        """(grid, discrepancies): along their axes."""
        return 1 / (1 + self._rotation[0] * self.spreads[:, None] ** 2)

    @cached_property
    def _pull(self) -> Floats:
        """(grid, discrepancies): along their axes, each times its precision."""
        return self._precision * (self.discrepancy @ self._rotation[1])

    @cached_property
    def _log_prior(self) -> Floats:
        return np.log(self._grid[1]) - 0.5 * (self.spreads / self.spread_sd) ** 2

    @cached_property
    def _log_posterior(self) -> Floats:
        return self._log_prior + 0.5 * (np.log(self._precision) - self._pull**2 / self._precision).sum(axis=1)

    @cached_property
    def weights(self) -> Floats:
        """The exact posterior of the spread. With nothing randomised it is the prior."""
        return softmax(self._log_posterior)

    def log_marginal_likelihood(self) -> float:
        """Of the discrepancies, up to a constant that the priors do not change."""
        volume = np.linalg.slogdet(self._rotation[1])[1]
        return float(logsumexp(self._log_posterior) - logsumexp(self._log_prior) + volume)

    def scaled(self, terms: float | Floats, spread: float) -> "BiasModel":
        """With the priors multiplied by these."""
        return replace(self, term_sd=self.term_sd * terms, spread_sd=self.spread_sd * spread)

    def _linear(self, loadings: Floats) -> tuple[Floats, Floats]:
        """Mean and variance, given each spread, of these combinations of the standardised terms."""
        cross = loadings @ (self._seen.T @ self._rotation[1])
        return self._pull @ cross.T, np.maximum((loadings**2).sum(axis=1) - self._precision @ (cross**2).T, 0)

    def terms(self) -> Mixture:
        """The posterior of β."""
        return Mixture(self.weights[:, None], *self._linear(np.diag(self.term_sd)))

    def predicted_bias(self) -> Mixture:
        """The bias of a new campaign with the attributes of each of these."""
        means, variances = self._linear(self.loadings)
        return Mixture(self.weights[:, None], means, variances + self.spreads[:, None] ** 2)

    def shrinkage(self) -> Floats:
        """λ: the weight of each corrected matched estimate against its own holdout, or 1 without one."""
        evidence, weight = self.evidence, np.ones(len(self.design))
        held = evidence.trains
        total = np.diag(self.noise)[: held.sum()] + self.spreads[:, None] ** 2
        weight[held] = self.weights @ ((evidence.holdout_var - evidence.covariance)[held] / total)
        return weight

    @cached_property
    def _cross(self) -> tuple[Floats, Floats]:
        """The covariance of obs − τ with the rotated discrepancies is the first + s² × the second."""
        axes = self._rotation[1]
        fixed = self.loadings @ (self._seen.T @ axes) + self._shared_noise[: len(self.design)] @ axes
        return fixed, self.evidence.gaps.T @ axes

    def effects(self) -> Mixture:
        """The posterior of each campaign's τ."""
        used, (fixed, own) = self.weights > 1e-12, self._cross
        squares, pull, precision = self.spreads[used, None] ** 2, self._pull[used], self._precision[used]
        means = self.evidence.obs - pull @ fixed.T - squares * (pull @ own.T)
        explained = precision @ (fixed**2).T + squares * (2 * precision @ (fixed * own).T)
        explained += squares**2 * (precision @ (own**2).T)
        before = (self.loadings**2).sum(axis=1) + squares + self.evidence.obs_var
        return Mixture(self.weights[used, None], means, np.maximum(before - explained, 1e-15 * before))

    def prior_predictive(self) -> Mixture:
        """Each holdout's discrepancy, before any was seen."""
        held = slice(self.evidence.trains.sum())
        variances = ((self._seen**2).sum(axis=1) + np.diag(self.noise))[held] + self.spreads[:, None] ** 2
        return Mixture(softmax(self._log_prior)[:, None], np.zeros_like(variances), variances)

    def leave_one_out(self) -> Mixture:
        """Each holdout's discrepancy, given all the others, from the inverse covariance at each spread."""
        held = slice(self.evidence.trains.sum())
        axes = self._rotation[1][held]
        variances = 1 / (self._precision @ (axes**2).T)
        errors = variances * (self._pull @ axes.T)
        log_weights = self._log_posterior[:, None] + 0.5 * (np.log(variances) + errors**2 / variances)
        return Mixture(softmax(log_weights, axis=0), self.discrepancy[held] - errors, variances)

"""One outcome's estimates on the model's scale, and the covariance of their sampling errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rnnm_dagster.calibration.frames import Floats

# Estimates that share all their customers still differ by this share of their variance.
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Contrasts:
    """Randomised contrasts that each hold several campaigns' effects: att = gaps @ effects + noise.

    gaps: (contrasts, campaigns). covariance: of the noise.
    """

    gaps: Floats
    att: Floats
    covariance: Floats


@dataclass(frozen=True)
class Evidence:
    """The arrays are (campaigns,), and the holdout's count where `trains`.

    correlation: between campaigns, (2 × campaigns)², the matched estimates first and then the holdouts.
    """

    obs: Floats
    obs_var: Floats
    holdout: Floats
    holdout_var: Floats
    covariance: Floats
    trains: NDArray[np.bool_]
    correlation: sparse.csr_array | None = None
    contrasts: Contrasts | None = None

    @cached_property
    def randomised(self) -> Floats:
        """The holdouts' estimates, then the contrasts."""
        return np.r_[self.holdout[self.trains], self.contrasts.att if self.contrasts else []]

    @cached_property
    def gaps(self) -> sparse.csr_array:
        """(randomised, campaigns): how much of each effect they hold."""
        own = sparse.csr_array(sparse.identity(len(self.obs)))[np.flatnonzero(self.trains)]
        return sparse.csr_array(sparse.vstack([own, self.contrasts.gaps])) if self.contrasts else own

    @cached_property
    def noise(self) -> sparse.csr_array:
        """The covariance of `obs` and `randomised` together, positive definite."""
        n, held = len(self.obs), np.flatnonzero(self.trains)
        sd = np.sqrt(np.r_[self.obs_var, self.holdout_var[held]])
        places = held, n + np.arange(len(held))
        own = sparse.coo_array(
            (self.covariance[held] / sd[places[0]] / sd[places[1]], places), (len(sd),) * 2
        )
        correlation = own + own.T + sparse.identity(len(sd))
        if self.correlation is not None:
            used = np.r_[:n, n + held]
            correlation = correlation + self.correlation[used][:, used]
        parts = list(blocks(sparse.csr_array(correlation)))
        order = np.argsort(np.concatenate([members for members, _ in parts]))
        scaled = [_definite(block) * np.outer(sd[members], sd[members]) for members, block in parts]
        noise = sparse.csr_array(sparse.block_diag(scaled))[order][:, order]
        return (
            sparse.csr_array(sparse.block_diag([noise, self.contrasts.covariance]))
            if self.contrasts
            else noise
        )


def blocks(matrix: sparse.csr_array) -> Iterator[tuple[NDArray[np.intp], Floats]]:
    """The groups of a symmetric matrix's rows that have nothing to do with each other, and their blocks."""
    labels = connected_components(matrix != 0, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    entries, first = sparse.csr_array(matrix[order][:, order]), 0
    entries.eliminate_zeros()  # A stored zero may lie outside its row's block.
    for stop in np.cumsum(np.bincount(labels)):
        block, cells = np.zeros((stop - first,) * 2), slice(entries.indptr[first], entries.indptr[stop])
        rows = np.repeat(np.arange(stop - first), np.diff(entries.indptr[first : stop + 1]))
        block[rows, entries.indices[cells] - first] = entries.data[cells]
        yield order[first:stop], block
        first = stop


def _definite(correlation: Floats) -> Floats:
    """Correlations that were estimated pair by pair need not fit together, and are then all weakened."""
    lowest = np.linalg.eigvalsh(correlation)[0]
    added = max(_LEAST_VARIANCE - lowest, 0) + (0.05 if lowest < -_LEAST_VARIANCE else 0)
    return (correlation + added * np.eye(len(correlation))) / (1 + added)

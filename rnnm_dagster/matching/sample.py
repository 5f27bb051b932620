"""A campaign's customers, encoded and put in an order that does not depend on the file's."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..customers import Customers
from ..errors import InputError
from .design import Design
from .encoding import encode
from .search.distinct import mix_rows
from .threads import steady_blas
from .variance import signed_shares

# Far below what the check on exposure accepts, and only there to keep a withheld figure finite.
_TINY_GAP = 0.01


@dataclass(frozen=True)
class Sample:
    """Customers in slots: the controls, then the treated, then the holdout, each by a hash of their features.

    Customers with the same features are in order of their outcome, so which of them has which slot depends on
    the outcome: `rows[o, slot]` is the row of `Customers`. An outcome's result then depends on no other.
    """

    design: Design
    encoding: pd.DataFrame
    outcomes: list[str]
    values: NDArray[np.float64]  # (outcomes, slots)
    rows: NDArray[np.int32]  # (outcomes, slots)
    n_control: int
    n_treated: int
    strata: NDArray[np.int32] | None  # by slot
    clusters: NDArray[np.int32] | None  # by slot
    segments: pd.DataFrame  # in the order of `Customers`
    small_levels: dict[str, NDArray]  # likewise: by category, the levels that no feature stands for
    levels: list[NDArray]  # likewise: `Encoded.levels`
    exact: pd.DataFrame  # likewise
    placebos: dict[str, NDArray[np.float64]]  # likewise; they are among the covariates too
    exposure: NDArray[np.float64] | None = None  # likewise
    known_before: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """The customers who are compared: all but the holdout."""
        return self.n_control + self.n_treated

    @property
    def features(self) -> list[str]:
        return self.encoding["feature"].tolist()[: self.design.width]

    @property
    def study(self) -> Design:
        return self.design.take(slice(self.size))

    def in_customer_order(self, outcome: int, by_slot: NDArray) -> NDArray[np.float64]:
        """Slots that `by_slot` does not reach, the holdout's, get zero."""
        ordered = np.zeros(self.rows.shape[1])
        ordered[self.rows[outcome, : len(by_slot)]] = by_slot
        return ordered

    def exposure_gap(self, outcome: int, weights: NDArray) -> float:
        """How much more of the campaign the treated had than their controls. Effects are divided by it."""
        if self.exposure is None:
            return 1.0
        gap = signed_shares(weights, self.n_control) @ self.exposure[self.rows[outcome, : self.size]]
        return max(float(gap), _TINY_GAP)

    def subset(self, outcome: int, slots: NDArray) -> "Sample":
        """One outcome, in some of the compared slots, which must be in order."""
        n_control = int(np.searchsorted(slots, self.n_control))
        return replace(
            self,
            design=self.design.take(slots),
            outcomes=[self.outcomes[outcome]],
            values=self.values[outcome, slots][None],
            rows=self.rows[outcome, slots][None],
            n_control=n_control,
            n_treated=len(slots) - n_control,
            strata=None if self.strata is None else self.strata[slots],
            clusters=None if self.clusters is None else self.clusters[slots],
        )


def _group_numbers(labels: pd.DataFrame) -> NDArray[np.int32] | None:
    """A number for each combination of labels, alphabetical whatever the order of rows and columns."""
    numbers = None
    for name in sorted(labels, key=lambda name: str(name).casefold()):
        codes, levels = pd.factorize(labels[name], use_na_sentinel=False)
        ranks = pd.factorize(np.array([str(level).casefold() for level in levels]), sort=True)[0][codes]
        numbers = ranks if numbers is None else pd.factorize(numbers * len(levels) + ranks, sort=True)[0]
    return None if numbers is None else numbers.astype(np.int32)


def _refuse_copy_of_treatment(sample: Sample) -> None:
    design, count = sample.study, len(sample.design.shares)
    means = design.take(slice(sample.n_control, None)).totals(np.ones(sample.n_treated)) / sample.n_treated
    gaps = means[:count] * design.scales * sample.size / sample.n_control
    for flag in np.flatnonzero(np.abs(gaps) > 1 - 1e-9):
        raise InputError(
            f'Covariate "{sample.features[flag]}" is the same as the treatment, so no treated customer has a '
            "comparable control. Take it out of the covariates."
        )


@steady_blas()
def prepare(customers: Customers) -> Sample:
    """Encode the covariates, and order the customers."""
    arm = customers.treated.astype(np.uint64)
    if customers.holdout is not None:
        arm[customers.holdout] = 2
    n_control, n_treated, n_holdout = (int(np.count_nonzero(arm == number)) for number in range(3))
    if min(n_control, n_treated) < 2:
        raise InputError(
            f"There are {n_treated:,} treated customers and {n_control:,} controls. A standard error needs "
            "at least two of each."
        )
    # Ghosts count as targeted, so that a feature made from this is alike in the exposed and in their ghosts.
    targeted = np.where(arm < 2, arm.astype(float), np.nan if customers.ghost is None else customers.ghost)
    placebos = {str(name): column.to_numpy(float) for name, column in customers.placebo.items()}
    covariates = customers.covariates.copy(deep=False)
    for name, column in placebos.items():
        covariates[name] = column
    design, encoding, small, levels = encode(covariates, arm < 2 if n_holdout else slice(None), targeted)
    design = replace(design, flags=np.ascontiguousarray(design.flags))
    strata = _group_numbers(customers.exact)
    clusters = _group_numbers(customers.labels.filter(["cluster"]))

    hashes = np.zeros(len(arm), np.uint64)
    mix_rows(design.flags, hashes)
    for column in (*design.numbers.T, strata, clusters):
        if column is not None:
            mix_rows(column.view(np.uint32).reshape(-1, 1), hashes)
    keys = arm << np.uint64(62) | hashes >> np.uint64(2)
    order = np.argsort(keys)
    keys = keys[order]
    repeats = keys[1:] == keys[:-1]
    tied = np.flatnonzero(np.r_[repeats, False] | np.r_[False, repeats])

    measured = list(customers.outcomes.items())
    values = np.array([column.to_numpy(float) for _, column in measured])
    rows = np.tile(order.astype(np.int32), (len(values), 1))
    segments = _group_numbers(customers.segments)
    others = [label for label in (*levels, customers.ghost, segments) if label is not None]
    for outcome, slots in zip(values, rows, strict=True):
        sort_keys = [label[order[tied]] for label in (*others, outcome)]
        slots[tied] = order[tied][np.lexsort([*sort_keys, keys[tied]])]

    design = design.take(order)
    sample = Sample(
        design=replace(design, numbers=np.ascontiguousarray(design.numbers)),
        encoding=encoding,
        outcomes=[str(name) for name, _ in measured],
        values=np.take_along_axis(values, rows, axis=1),
        rows=rows,
        n_control=n_control,
        n_treated=n_treated,
        strata=None if strata is None else strata[order],
        clusters=None if clusters is None else clusters[order],
        segments=customers.segments,
        small_levels=small,
        levels=levels,
        exact=customers.exact,
        placebos=placebos,
        exposure=customers.exposure,
        known_before=customers.known_before,
    )
    _refuse_copy_of_treatment(sample)
    return sample

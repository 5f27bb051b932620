"""Trying the estimators on a user's own campaign, in a copy of it where the true effect is zero."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from .api import estimate, estimate_customers
from .customers import Customers
from .errors import InputError
from .inputs.loading import Frame, customers_from_frame
from .matching.options import METHODS, Options
from .matching.result import Estimate

_OUTCOME, _TREATED = "(outcome)", "(pseudo-treated)"


def _populations(customers: Customers) -> list[np.ndarray]:
    """The rows of the controls that no treated customer is nearest to, and of those that one is."""
    (matched,) = estimate_customers(customers, Options(method="euclidean")).values()
    groups = [np.flatnonzero(~customers.treated & ((matched.weights > 0) == used)) for used in (False, True)]
    if not len(groups[0]):
        raise InputError(
            "Every control is some treated customer's nearest, so none is left to compare with. "
            "This design needs more controls, or covariates that tell them apart."
        )
    return groups


def pseudo_treated(
    frame: Frame,
    *,
    treatment: str,
    outcome: str,
    covariates: Sequence[str],
    treated: Any = None,
    control: Any = None,
    size: int = 750,
    draws: int = 200,
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] = tuple(METHODS),
    seed: int = 0,
) -> pd.DataFrame:
    """Each method's bias, mean squared error and coverage in the design of Frölich, Huber and Wiesenfarth.

    The controls nearest to the treated play the treated, so the targeting is real and the effect is zero.
    Each draw takes `size` customers with replacement, half from them and half from the other controls.
    `methods` are names, or labels with the options of `estimate`. Draws that a method refuses are counted,
    and left out.
    """
    if size < 4 or draws < 1:
        raise InputError(f"size is {size} and draws is {draws}. They must be at least 4 and 1.")
    settings = methods if isinstance(methods, Mapping) else {name: {"method": name} for name in methods}
    for options in settings.values():
        Options.checked(options)
    customers = customers_from_frame(
        frame,
        treatment=treatment,
        outcomes=[outcome],
        covariates=covariates,
        treated=treated,
        control=control,
    )
    groups = _populations(customers)
    table = customers.covariates.copy().assign(**{_OUTCOME: customers.outcomes.iloc[:, 0].to_numpy()})
    columns: dict[str, Any] = {
        "treatment": _TREATED,
        "outcome": _OUTCOME,
        "covariates": list(table.columns[:-1]),
    }

    generator, results = np.random.default_rng(seed), []
    for _ in range(draws):
        rows = np.concatenate([generator.choice(group, size // 2) for group in groups])
        drawn = table.iloc[rows].assign(**{_TREATED: np.repeat([False, True], size // 2)})
        for label, options in settings.items():
            try:
                found = cast(Estimate, estimate(drawn, **columns, **options))
                results.append((label, found.att, found.att**2, float(found.ci_low <= 0 <= found.ci_high), 0))
            except InputError:
                results.append((label, np.nan, np.nan, np.nan, 1))
    each = pd.DataFrame(results, columns=["method", "bias", "mse", "coverage", "refused"])
    summary = {"bias": "mean", "mse": "mean", "coverage": "mean", "refused": "sum"}
    return each.groupby("method", sort=False).agg(summary).reset_index()

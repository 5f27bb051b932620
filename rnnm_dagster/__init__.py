"""What each marketing campaign really caused: matching, calibrated by a few holdouts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rnnm_dagster.cache_folders import redirect_unwritable_caches

if TYPE_CHECKING:
    from rnnm_dagster.api import estimate as estimate
    from rnnm_dagster.bias import correct_bias as correct_bias
    from rnnm_dagster.errors import InputError as InputError
    from rnnm_dagster.matching.result import Estimate as Estimate
    from rnnm_dagster.matching.result import Estimates as Estimates
    from rnnm_dagster.pipeline.factory import build_definitions as build_definitions
    from rnnm_dagster.pseudo_treatment import pseudo_treated as pseudo_treated
    from rnnm_dagster.published import RefreshFailed as RefreshFailed
    from rnnm_dagster.published import Results as Results
    from rnnm_dagster.published import refresh as refresh
    from rnnm_dagster.published import results as results

redirect_unwritable_caches()

# Resolved on first use, so that `rnnm --help` does not wait for Numba, PyMC or Dagster.
_HOMES = {
    "Estimate": "matching.result",
    "Estimates": "matching.result",
    "InputError": "errors",
    "RefreshFailed": "published",
    "Results": "published",
    "build_definitions": "pipeline.factory",
    "correct_bias": "bias",
    "estimate": "api",
    "pseudo_treated": "pseudo_treatment",
    "refresh": "published",
    "results": "published",
}
__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

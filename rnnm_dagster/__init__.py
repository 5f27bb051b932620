"""What each marketing campaign really caused: matching, calibrated by a few holdouts."""

from importlib import import_module
from typing import Any

from rnnm_dagster.cache_folders import redirect_unwritable_caches

redirect_unwritable_caches()

# Resolved on first use, so that `rnnm --help` does not wait for Numba, PyMC or Dagster.
_HOMES = {
    "Estimate": "matching.result",
    "InputError": "errors",
    "build_definitions": "pipeline.factory",
    "correct_bias": "calibration.correction",
    "estimate": "api",
    "pseudo_treated": "pseudo_treatment",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

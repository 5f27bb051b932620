"""The one shape that every diagnostic has."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields

import pandas as pd


@dataclass(frozen=True)
class Check:
    """A diagnostic: whether it passed, the figure that it was judged on, and what that means in plain words.

    When a `blocking` check fails, the number that it concerns is not used: a lift is withheld, or a holdout
    does not train the bias model. Any other failure is a warning.
    """

    name: str
    passed: bool
    figure: float
    verdict: str
    blocking: bool = False


def checks_frame(checks: Iterable[Check]) -> pd.DataFrame:
    """One row per check."""
    return pd.DataFrame([asdict(check) for check in checks], columns=[field.name for field in fields(Check)])


def objection(checks: Iterable[Check]) -> str | None:
    """The verdicts of the blocking checks that failed, or None when there are none."""
    return " ".join(check.verdict for check in checks if check.blocking and not check.passed) or None

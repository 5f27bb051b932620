"""What an estimator has to supply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

from numpy.typing import NDArray

from ..options import METHODS, Options
from ..pairing import Space
from ..sample import Sample
from ..scores import Scores


@dataclass(frozen=True)
class Study:
    """Everything that an estimator may look at."""

    sample: Sample
    scores: Scores
    options: Options


@dataclass(frozen=True)
class Method:
    """Either a `space` to match in, given the outcome's and the projection's number, or control `weights`."""

    space: Callable[[Study, int, int], Space] | None = None
    # Several projections' spaces as one: see `bundles`.
    bundle: Callable[[Study, int, Sequence[int]], Space] | None = None
    weights: Callable[[Study], NDArray] | None = None
    projected: bool = False  # the space is random, and the estimate is the median over many
    learned: bool = False  # it compares residuals from the outcome model, and its space may use the outcome
    tune: Callable[[Study], Scores] | None = None  # a last adjustment of the scores

    def bundles(self, options: Options) -> bool:
        """With more random directions than one, the shared axes would rule out too few controls."""
        return self.bundle is not None and (options.k or 1) == 1


def find_method(options: Options) -> Method:
    module, name = METHODS[options.method].split(":")
    method: Method = getattr(import_module(f"{__package__}.{module}"), name)
    return method

"""Our learners against the libraries': `python -m benchmarks.learners [--draws 10]`.

Each entry follows the same additive model and is blended with it out of fold. The table has the estimate's
RMSE and the seconds for a whole estimate in two projections, on one thread. BART is in `accuracy`, whole.
"""

import argparse
from functools import partial
from time import process_time

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from benchmarks.accuracy import design_set
from benchmarks.draws import print_row, workers
from rnnm_dagster import estimate
from rnnm_dagster.matching.learners import stack
from rnnm_dagster.matching.learners.boosting import boost
from rnnm_dagster.matching.learners.kernel_ridge import fit_kernel, smooth
from rnnm_dagster.matching.learners.learner import stacked

DESIGNS = ["rules", "non_linear", "pockets", "ratios", "kang_schafer", "journey_warm"]


def library(model, task, fit):
    """Any scikit-learn regressor as a learner, on what the fit so far left."""
    features, target = task.features, task.target
    x = np.column_stack([*features.codes[: features.flags], *features.numbers, *task.hints])
    residual, found = target.values - target.mean(fit.observed), np.empty(len(x))
    for fold in range(features.folds):
        own = features.fold == fold
        found[own] = model.fit(x[~own], residual[~own]).predict(x[own])
    means = (target.mean(index) + found for index in (fit.observed, fit.untreated))
    return stacked(target, fit, *means, "peer")


_LIGHTGBM = LGBMRegressor(n_estimators=150, learning_rate=0.07, num_leaves=15, n_jobs=1, verbose=-1)
_BAGGED = ExtraTreesRegressor(60, min_samples_leaf=3, max_features=0.6, random_state=0)
_KERNEL = make_pipeline(
    QuantileTransformer(n_quantiles=200, output_distribution="normal"),
    Nystroem(n_components=400, random_state=0),
    RidgeCV(np.logspace(-3, 2, 6)),
)
ENTRIES = {
    "additive alone": (),
    "our trees": (boost,),
    "LightGBM": (partial(library, _LIGHTGBM),),
    "bagged trees": (partial(library, _BAGGED),),
    "our trees, scikit-learn's kernel": (boost, partial(library, _KERNEL)),
    "our trees and kernel (default)": (boost, smooth),
}


def one_draw(entry: str, design, seed: int) -> tuple[float, float]:
    stack.LEARNERS, draw = ENTRIES[entry], design(seed)
    stack.fit_kernel = fit_kernel if smooth in stack.LEARNERS else lambda task: None
    started = process_time()
    error = estimate(draw.frame, **draw.columns, projections=2).att - draw.truth
    return error, process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--designs", nargs="+", default=DESIGNS)
    options, designs = parser.parse_args(), design_set("development", None)
    print_row(["learners", *options.designs, "seconds"], header=True)
    with workers() as each:
        for entry in ENTRIES:
            work = (partial(one_draw, entry, designs[name]) for name in options.designs)
            errors, seconds = np.array([each(one, range(options.draws)) for one in work]).transpose(2, 0, 1)
            print_row([entry, *np.sqrt(np.mean(errors**2, axis=1)), np.median(seconds, axis=1).mean()])


if __name__ == "__main__":
    main()

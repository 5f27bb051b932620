"""Each hand-written learner against a plain reference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from rnnm_dagster.matching.exponential import exp
from rnnm_dagster.matching.learners import kernel_ridge
from rnnm_dagster.matching.learners.additive import Target, fit_additive
from rnnm_dagster.matching.learners.features import Features, normal_scores, to_bins
from rnnm_dagster.matching.learners.metric import Bumps
from rnnm_dagster.matching.learners.missed import neighbours_residual
from rnnm_dagster.matching.learners.scan import scan
from rnnm_dagster.matching.learners.trees import add_tree, grow_tree
from rnnm_dagster.matching.tuning import DEPTH, MIN_LEAF_ROWS, REMAINDER_NEIGHBOURS

ROWS = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def features(rng):
    """Four normal columns. Half the rows are treated, and none is held out."""
    numbers = rng.standard_normal((4, ROWS), np.float32)
    bounds = np.r_[np.arange(11) * ROWS // 10, np.full(5, ROWS)]
    return Features(to_bins(numbers, ROWS), numbers, np.zeros(4, np.float32), np.arange(ROWS), bounds, 5)


def out_of_fold(features, model, x, y, method="predict"):
    predicted = np.empty(ROWS)
    for fold in range(features.folds):
        own = features.fold == fold
        predicted[own] = getattr(model.fit(x[~own], y[~own]), method)(x[own])
    return predicted


@pytest.mark.parametrize("binary", [False, True])
def test_the_additive_model_is_a_plain_regression_where_every_line_is_strong(features, rng, binary):
    x = features.numbers.T.astype(float)
    y = x @ [1, -0.8, 0.7, 0.9] + rng.logistic(size=ROWS)
    y = (y > 0) * 1.0 if binary else y - y.mean()
    reference = (LogisticRegression(C=1e6), "decision_function") if binary else (Ridge(1e-6), "predict")
    expected = out_of_fold(features, reference[0], x, y, reference[1])
    found = fit_additive(features, Target(y, binary, by_arm=False), flexible=True).observed
    assert np.std(found - expected) < 0.03 * expected.std()


def test_a_tree_is_the_greedy_one_of_a_brute_force_search(features, rng):
    table, (a, b, c, _) = features.codes, features.numbers
    y = np.sin(2 * a) * (b > 0.3) + 0.5 * c + rng.normal(0, 0.3, ROWS)

    def worth(rows):
        return y[rows].sum() ** 2 / (rows.sum() + MIN_LEAF_ROWS)

    def predict(rows, depth):
        splits = [(rows & (column <= cut), rows & (column > cut)) for column in table for cut in range(64)]
        allowed = [sides for sides in splits if depth and min(map(np.sum, sides)) >= MIN_LEAF_ROWS]
        best = max([(rows,), *allowed], key=lambda sides: sum(map(worth, sides)))
        if len(best) == 1:
            return rows * y[rows].sum() / (rows.sum() + MIN_LEAF_ROWS)
        return sum(predict(side, depth - 1) for side in best)

    found = np.zeros(ROWS, np.float32)
    rows, both = np.arange(ROWS, dtype=np.uint32), np.array([y, np.ones(ROWS)], np.float32)
    tree = grow_tree(table, np.full(4, 64), rows, np.array([0] * 6 + [1, 2] + [3] * 8), both)
    add_tree(table, *tree, 1.0, found)
    np.testing.assert_allclose(found, predict(np.ones(ROWS, bool), DEPTH), atol=1e-4)


def test_the_metrics_loss_is_a_gaussian_likelihood_with_that_gradient(rng):
    inputs = rng.standard_normal((300, 2), np.float32)
    y = np.sin(inputs @ [1.5, -1]) + rng.normal(0, 0.3, 300)
    bumps = Bumps(inputs, np.c_[np.ones(300), y].astype(np.float32), 20, np.array([0.75, 0.25]))

    def plain(parameters):
        metric = parameters[:-1].reshape(2, 2)
        terms = np.c_[np.exp(-cdist(inputs @ metric, inputs[:20] @ metric, "sqeuclidean")), np.ones(300)]
        shape = np.eye(300) + terms @ terms.T / np.exp(3 * parameters[-1])
        noise = y @ np.linalg.solve(shape, y) / 300
        return np.sum([[1], [3]] * np.hypot(metric, 0.05)) - stats.multivariate_normal(
            cov=noise * shape
        ).logpdf(y)

    here, there = np.array([0.9, 0.2, -0.3, 0.6, 0.1]), np.array([0.4, 0, 0, 1.2, -0.3])
    assert bumps.loss(here)[0] - bumps.loss(there)[0] == pytest.approx(plain(here) - plain(there), rel=1e-3)
    np.testing.assert_allclose(bumps.loss(here)[1], approx_fprime(here, plain, 1e-6), rtol=5e-3, atol=0.02)


def test_the_kernels_folds_are_ridge_regressions(features, rng, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_best_ridge", lambda *_: 2.0)
    points, treated = features.numbers[:2].T.copy(), np.arange(ROWS) >= features.n_control
    y = np.sin(points[:, 0] * points[:, 1]) + treated + rng.normal(0, 0.3, ROWS)
    lines = np.c_[9 * treated, np.zeros(ROWS), np.ones(ROWS), y].astype(np.float32)
    order = rng.permutation(ROWS)
    observed, untreated = kernel_ridge._cross_fit(features, points, lines, order)
    terms = np.c_[np.exp(-cdist(points, points[order[:400]], "sqeuclidean")), lines[:, :-1]]
    expected = out_of_fold(features, Ridge(2.0, fit_intercept=False), terms, y)
    np.testing.assert_allclose(observed, expected, atol=2e-3)
    np.testing.assert_allclose(observed - untreated, treated, atol=0.04)


def test_neighbours_come_from_the_other_folds(features, rng):
    points, residual = features.numbers[:3].T.copy(), rng.standard_normal(ROWS)
    expected = out_of_fold(features, KNeighborsRegressor(REMAINDER_NEIGHBOURS), points, residual)
    assert np.isclose(neighbours_residual(features, points, residual), expected).mean() > 0.999


@pytest.mark.parametrize("noise", ["normal", "rare and skewed"])
def test_the_scan_finds_a_pair_that_does_nothing_alone_and_no_other(features, rng, noise):
    residual = rng.standard_normal(ROWS)
    if noise != "normal":
        residual = 3 * np.exp(0.5 * residual) * (rng.random(ROWS) < 0.05)
    assert not scan(features, np.ones(4), residual).any()
    residual += 0.4 * np.sign(np.sin(3 * features.numbers[1]) * np.sin(3 * features.numbers[3]))
    involved = scan(features, np.ones(4), residual)
    assert set(np.argsort(involved)[-2:]) == {1, 3}


def test_the_kernels_ridge_has_the_least_generalised_cross_validation_error(rng):
    x = rng.standard_normal((200, 60)) * np.logspace(0, -3, 60)
    y = x @ rng.standard_normal(60) + rng.normal(0, 0.05, 200)

    def error(ridge):
        hat = x @ np.linalg.solve(x.T @ x + ridge * np.eye(60), x.T)
        return np.sum((y - hat @ y) ** 2) / (1 - np.trace(hat) / 200) ** 2

    ridges = np.linalg.norm(x, 2) ** 2 * np.logspace(-8, -2, 19)
    best = min(ridges, key=error)
    assert ridges[0] < best < ridges[-1]
    assert kernel_ridge._best_ridge(np.c_[x, y].T @ np.c_[x, y], 200) == pytest.approx(best)


@pytest.mark.parametrize("fine", [False, True])
def test_bins_are_in_the_order_of_the_values_and_keep_ties_together(rng, fine):
    values = np.sort(rng.lognormal(size=(1, 6000)).round(2).astype(np.float32))
    steps = np.diff(to_bins(values, 6000, fine)[0].astype(int))
    assert (steps >= 0).all()
    assert not steps[np.diff(values[0]) == 0].any()
    assert np.count_nonzero(steps) > (180 if fine else 55)


def test_normal_scores_undo_a_skew(features):
    skewed = replace(features, numbers=np.exp(features.numbers))
    inner = np.abs(features.numbers[0]) < 2
    np.testing.assert_allclose(normal_scores(skewed, [0])[inner, 0], features.numbers[0, inner], atol=0.1)


def test_the_exponential_has_six_digits():
    x = np.linspace(-30, 30, 2001, dtype=np.float32)
    np.testing.assert_allclose([exp(one) for one in x], np.exp(x.astype(float)), rtol=2e-6)
    assert 0 < exp(np.float32(-np.inf)) < 1e-12

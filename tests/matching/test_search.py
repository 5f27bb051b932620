"""The neighbour search against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnm_dagster.matching import bundles
from rnnm_dagster.matching.bundles import BUNDLE, weigh_bundle
from rnnm_dagster.matching.pairing import Space, list_pairs, pair_up

SHAPES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "lattice": lambda rng, size: rng.integers(0, 3, size).astype(float),
    "heavy": lambda rng, size: rng.standard_cauchy(size).round(2),
    "identical": lambda rng, size: (rng.random(size) < 0.01).astype(float),
}


def brute_force(space, n_control, strata=None, caliper=None):
    """(treated, controls): who is matched with whom."""
    controls, treated = np.split(space.points.astype(float), [n_control])
    distances = np.array([((controls - point) ** 2).sum(axis=1) for point in treated])
    if strata is not None:
        distances[strata[n_control:, None] != strata[:n_control]] = np.inf
    last = np.sort(distances, axis=1)[:, min(space.neighbours, n_control) - 1, None]
    return (distances <= np.minimum(last + space.tolerance, (caliper or np.inf) ** 2)) & np.isfinite(
        distances
    )


def assert_agrees(space, n_control, strata=None, caliper=None):
    expected = brute_force(space, n_control, strata, caliper)
    values = np.random.default_rng(0).standard_normal(n_control)
    matched = pair_up(space, n_control, slice(n_control, None), strata, caliper, [values])
    shares = expected / np.maximum(expected.sum(axis=1, keepdims=True), 1)
    np.testing.assert_array_equal(matched.found, expected.sum(axis=1))
    np.testing.assert_allclose(matched.sums[:, 0], expected @ values, atol=1e-9)
    np.testing.assert_allclose(matched.weights, shares.sum(axis=0), atol=1e-9)
    np.testing.assert_allclose(matched.squares, (shares**2).sum(axis=0), atol=1e-9)


@settings(max_examples=150)
@given(
    shape=st.sampled_from(sorted(SHAPES)),
    n_control=st.sampled_from([1, 2, 31, 32, 33, 200, 513, 1500]),
    dimension=st.integers(1, 14),
    neighbours=st.sampled_from([1, 2, 4, 16, 17, 40]),
    caliper=st.sampled_from([None, None, 0.7, 1.5]),
    strata=st.sampled_from([None, None, 3]),
    seed=st.integers(0, 10**6),
)
def test_matches_are_those_of_brute_force(shape, n_control, dimension, neighbours, caliper, strata, seed):
    rng = np.random.default_rng(seed)
    points = SHAPES[shape](rng, (n_control + 60, dimension))
    groups = None if strata is None else rng.integers(strata, size=len(points))
    assert_agrees(Space(points, neighbours), n_control, groups, caliper)


def assert_bundle_agrees(bundle, n_control, strata=None, caliper=None, places=range(BUNDLE)):
    for place, weights in zip(places, weigh_bundle(bundle, places, n_control, strata, caliper), strict=True):
        space = bundle._replace(points=bundle.points[:, [0, 1, 2 + place]])
        expected = brute_force(space, n_control, strata, caliper)
        shares = expected / np.maximum(expected.sum(axis=1, keepdims=True), 1)
        np.testing.assert_allclose(weights, np.r_[shares.sum(axis=0), expected.any(axis=1)], atol=1e-9)


def exact_in_float32(values):
    """Sixteenths, so that ties are ties in both precisions."""
    return (np.round(values.clip(-60, 60) * 16) / 16).astype(np.float32)


@settings(max_examples=60)
@given(
    shape=st.sampled_from(sorted(SHAPES)),
    n_control=st.sampled_from([1, 2, 31, 32, 33, 200, 513, 1500]),
    neighbours=st.sampled_from([1, 3, 12, 40]),
    caliper=st.sampled_from([None, None, 0.7, 1.5]),
    strata=st.sampled_from([None, None, 3]),
    places=st.sampled_from([range(BUNDLE), range(BUNDLE), [0, 1], [15, 4, 9]]),
    seed=st.integers(0, 10**6),
)
def test_each_space_of_a_bundle_has_the_matches_of_brute_force(
    shape, n_control, neighbours, caliper, strata, places, seed
):
    rng = np.random.default_rng(seed)
    points = exact_in_float32(SHAPES[shape](rng, (n_control + 30, 2 + BUNDLE)))
    groups = None if strata is None else rng.integers(strata, size=len(points))
    assert_bundle_agrees(Space(points, neighbours), n_control, groups, caliper, places)


@pytest.mark.parametrize("shape", ["normal", "lattice"])
def test_a_bundle_is_exact_with_a_deep_tree_and_with_thousands_of_ties(shape):
    points = exact_in_float32(SHAPES[shape](np.random.default_rng(0), (9040, 2 + BUNDLE)))
    assert_bundle_agrees(Space(points, 12), 9000)


@pytest.mark.parametrize(("spread", "searched_alone"), [(20, 0), (0, BUNDLE)])
def test_spaces_are_searched_alone_only_if_the_shared_axes_rule_out_too_little(
    monkeypatch, spread, searched_alone
):
    calls = []
    monkeypatch.setattr(bundles, "pair_up", lambda *given: calls.append(given) or pair_up(*given))
    points = np.random.default_rng(0).standard_normal((20_020, 2 + BUNDLE)) * [spread, spread, *[1] * BUNDLE]
    assert_bundle_agrees(Space(exact_in_float32(points), 3), 20_000)
    assert len(calls) == searched_alone


@pytest.mark.parametrize("shape", ["normal", "lattice", "heavy"])
@pytest.mark.parametrize(("dimension", "dtype"), [(9, np.float32), (10, np.float32), (41, np.float64)])
@pytest.mark.parametrize("caliper", [None, 2.1])
def test_large_searches_in_many_dimensions_are_exact(shape, dimension, dtype, caliper):
    points = exact_in_float32(SHAPES[shape](np.random.default_rng(dimension), (9300, dimension)))
    assert_agrees(Space(points.astype(dtype), 1), 9000, caliper=caliper)


def test_a_tie_within_the_tolerance_is_found_in_a_far_leaf():
    far = np.linspace(2, 50, 600)
    points = np.r_[-1.0, 1.000004, 1.00002, far, -far, 0.0][:, None]
    matched = pair_up(Space(points, 1), len(points) - 1, slice(-1, None))
    np.testing.assert_array_equal(matched.weights[:3], [0.5, 0.5, 0])


def test_listed_pairs_are_those_of_brute_force():
    rng = np.random.default_rng(1)
    space, strata = Space(SHAPES["lattice"](rng, (300, 4)), 3), rng.integers(2, size=300)
    listed = np.zeros((100, 200), int)
    for pairs in list_pairs(space, 200, strata, 1.2):
        np.add.at(listed, (pairs["treated"] - 200, pairs["control"]), 1)
    np.testing.assert_array_equal(listed, brute_force(space, 200, strata, 1.2))

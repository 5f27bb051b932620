"""The tape against PyTensor's own evaluation and differentiation."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.sampler import model_data, portfolio_model
from rnnm_dagster.calibration.tape import Tape


def assert_agrees(inputs, output):
    plain = pytensor.function(inputs, [output, *pt.grad(output, inputs)], mode=Mode("py", None))
    ours, rng = Tape(inputs, output).value_and_gradient(), np.random.default_rng(0)
    for _ in range(3):
        parts = [rng.normal(0, 1.5, value.type.shape) for value in inputs]
        expected, *slopes = plain(*parts)
        value, gradient = ours(np.concatenate(parts, axis=None))
        assert value == pytest.approx(expected, rel=1e-10)
        assert gradient == pytest.approx(np.concatenate(slopes, axis=None), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize(("campaigns", "attributes"), [(1, []), (9, ["breadth"])])
def test_the_bias_models_density_and_gradient_are_pymcs(campaigns, attributes):
    frame = simulate(World(campaigns=campaigns, holdouts=4), seed=0)
    outcome = prepare_portfolio(frame, attributes=attributes).trained[0]
    model = portfolio_model(model_data(outcome.model, outcome.pooling))
    assert_agrees(model.value_vars, model.logp())


def test_repeated_indices_branches_and_broadcasts():
    x, y = pt.tensor(shape=(4,)), pt.tensor(shape=(3, 4))
    totals = x[[0, 0, 3]].inc((y * x).sum(axis=1))
    branches = pt.switch(x > y, pt.softplus(300 * y), -x / pt.exp(y)) * (x >= 0)
    assert_agrees([x, y], (totals**2).sum() + pt.mul(branches, x, y).sum())


def test_an_unknown_operation_is_refused():
    x = pt.tensor(shape=(2,))
    with pytest.raises(NotImplementedError, match="Cos"):
        Tape([x], pt.cos(x).sum())

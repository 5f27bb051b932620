"""The default's spaces, and its matching in many of them at once."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.comparison import slot_weights
from rnnm_dagster.matching.methods.guided import GUIDED
from rnnm_dagster.matching.methods.method import Study
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import prepare
from rnnm_dagster.matching.tuning import RANDOM_SPREAD


def study_of(skew, **options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 4))
    frame = pd.DataFrame(np.exp(skew * x) if skew else x).add_prefix("x")
    frame["exposed"], frame["y"] = x[:, 0] + rng.logistic(size=3000) > 1, x[:, 1] + rng.standard_normal(3000)
    sample = prepare(customers_from_frame(frame, treatment="exposed", outcomes=["y"], covariates=["x*"]))
    return Study(sample, stages.fit_scores(sample, Options(**options)), Options(**options))


@pytest.mark.parametrize("options", [{}, {"caliper": 0.2}, {"projection": "sparse"}, {"k": 2}])
def test_a_projection_is_the_same_alone_as_among_others(options):
    study = study_of(0, **options)
    together = list(stages.match(study.sample, study.scores, study.options, range(20)))
    assert len({match.effects[0] for match in together}) > 5
    for number in (0, 15, 16, 19):
        (alone,) = stages.match(study.sample, study.scores, study.options, [number])
        assert alone.effects == pytest.approx(together[number].effects, rel=1e-12)
        np.testing.assert_allclose(together[number].weights[0], slot_weights(study, 0, number), rtol=1e-6)


@pytest.mark.parametrize(("skew", "bounded"), [(0, True), (1, False)])
def test_the_random_axis_is_bounded_unless_some_customers_are_very_large(skew, bounded):
    axis = GUIDED.space(study_of(skew), 0, 0).points[:, 2]
    assert (np.abs(axis).max() < RANDOM_SPREAD) == bounded


@pytest.mark.parametrize("skew", [0, 0.7])
def test_the_kurtosis_is_that_along_random_directions(skew):
    design = study_of(skew).sample.study
    directions = np.random.default_rng(1).standard_normal((4, 2000))
    along = stats.kurtosis(design.dense() @ directions, fisher=False)
    assert design.kurtosis() == pytest.approx(along.mean(), rel=0.05)

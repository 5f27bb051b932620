import pytest

from rnnm_dagster.pipeline.graph import PARTITIONED, STEPS

PARENTS = {asset: parents for step in STEPS for asset, parents in step.assets.items()}


def follows_the_partitions(asset):
    return any(parent == PARTITIONED or follows_the_partitions(parent) for parent in PARENTS[asset])


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_a_backfill_cannot_split_a_step(step):
    """The UI's "Materialize all" runs what precedes the partitions first, in a run of its own."""
    assert len({follows_the_partitions(asset) for asset in step.assets}) == 1

import re

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import campaign_for_file
from rnnm_dagster.inputs.reading import read_campaign


def customers(seed=0, rows=2000):
    rng = np.random.default_rng(seed)
    held = rng.random(rows) < 0.1
    return pd.DataFrame(
        {
            "t": ~held & (rng.random(rows) < 0.3),
            "held": held,
            "y": rng.gamma(1, 9, rows) * (rng.random(rows) < 0.2),
            "pre_spend": rng.gamma(1, 50, rows),
            "pre_member": rng.random(rows) < 0.1,
            "pre_rare": rng.random(rows) < 0.002,
            "pre_ticked": np.where(rng.random(rows) < 0.2, 1, np.nan),
            "pre_region": rng.choice(["north", "south", "east"], rows),
            "pre_joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        }
    )


@pytest.fixture
def read(tmp_path):
    def read(frame, previous=None, **keys):
        frame.to_parquet(tmp_path / "a.parquet")
        keys = {"treatment": "t", "outcomes": "y", "covariates": "pre_*", "holdout": "held"} | keys
        return read_campaign(campaign_for_file(tmp_path / "a.parquet", **keys), previous).summary

    return read


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.assign(pre_spend=np.nan), '"pre_spend" is empty in 100.0% of rows, up from 0.0%'),
        (lambda f: f.assign(pre_spend=f.pre_spend.where(f.index < 600)), '"pre_spend" is empty in 70.0%'),
        (
            lambda f: f.assign(pre_spend=f.pre_spend.where(f.index < 200, 0)),
            '"pre_spend" has one value in 90',
        ),
        (lambda f: f.assign(pre_member=f.pre_member & (f.index < 50)), '"pre_member" has one value'),
        (lambda f: f.assign(pre_ticked=np.nan), '"pre_ticked" is empty'),
        (lambda f: f.assign(pre_region="unknown"), '"pre_region" has one value'),
        (lambda f: f.assign(pre_region=""), '"pre_region" is empty'),
        (lambda f: f.assign(pre_joined=pd.Timestamp("1970-01-01")), '"pre_joined" has one value'),
        (lambda f: f.assign(y=0), '"y" has one value'),
        (lambda f: f.assign(held=False), "0 holdout members"),
        (lambda f: f[~f.t | (f.index < 400)], "exposed customers, and had"),
        (lambda f: f[:900], "900 rows, and had 2,000"),
    ],
)
def test_a_loss_is_refused(read, damage, message):
    before = read(customers())
    with pytest.raises(InputError, match=message):
        read(damage(customers()), before)


def test_other_customers_are_no_loss(read):
    summary = read(customers())
    for seed, rows in enumerate([2000, 1400, 9000, 5000, 3000, 2000, 1300], 1):
        summary = read(customers(seed, rows), summary)
        assert summary.rows == rows


def test_an_unrelated_edit_accepts_nothing(read):
    before, emptied = read(customers()), customers().assign(pre_spend=np.nan)
    with pytest.raises(InputError, match="pre_spend"):
        read(emptied, before, segments="pre_region")
    assert "pre_spend" not in read(emptied, before, exclude="pre_spend").columns


def test_a_code_accepts_one_loss_once(read):
    before = read(customers())
    with pytest.raises(InputError) as refusal:
        read(customers()[:900], before)
    code = re.search(r"`accept: (\w+)`", str(refusal.value))[1]
    with pytest.raises(InputError, match="pre_spend"):
        read(customers()[:900].assign(pre_spend=1), before, accept=code)
    # A live table moves on between the refusal and the next refresh.
    after = read(customers()[:910], before, accept=code)
    with pytest.raises(InputError, match="400 rows, and had 910"):
        read(customers()[:400], after, accept=code)


def test_a_part_rewritten_in_place_is_read_again(tmp_path):
    (tmp_path / "a").mkdir()
    customers().to_parquet(tmp_path / "a/part-0.parquet")
    campaign = campaign_for_file(tmp_path / "a", treatment="t", outcomes="y", covariates="pre_*")
    held = read_campaign(campaign)
    assert read_campaign(campaign, held.summary, held).loaded is None
    customers(1, 2100).to_parquet(tmp_path / "a/part-0.parquet")
    assert len(read_campaign(campaign, held.summary, held).loaded.customers) == 2100

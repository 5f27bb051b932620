import numpy as np
import pandas as pd
import pytest
import yaml

from rnnm_dagster.errors import InputError
from rnnm_dagster.simulation.portfolio import write_portfolio


def entries(folder):
    return yaml.safe_load((folder / "campaigns.yaml").read_text())["campaigns"]


def test_holdouts_come_with_and_without_ghost_ads(tmp_path):
    truth = write_portfolio(tmp_path, customers=200)
    columns = [set(pd.read_parquet(tmp_path / entry["file"])) for entry in entries(tmp_path)]
    assert len(columns) == 12
    assert sum("holdout" in names for names in columns) == 5
    assert 0 < sum("would_be_exposed" in names for names in columns) < 5
    assert truth.groupby("outcome").has_holdout.sum().to_dict() == {"converted": 5, "revenue": 5}
    assert "SIMULATED" in (tmp_path / "campaigns.yaml").read_text()


def test_the_bias_in_the_rows_depends_on_the_attributes(tmp_path):
    truth = write_portfolio(tmp_path, holdouts=0, customers=60_000, covariates=1, targeting=0, base_rate=0.2)
    truth = truth[truth.outcome == "converted"].set_index("campaign")
    attributes, biases = [], []
    for entry in entries(tmp_path):
        unexposed = pd.read_parquet(tmp_path / entry["file"]).query("exposed == 0")
        biases.append(truth.baseline[entry["name"]] / unexposed.converted.mean() - 1)
        attributes.append([1, entry["attributes"]["breadth"], entry["attributes"]["channel"] == "display"])
    _, breadth, display = np.linalg.lstsq(np.array(attributes, float), biases)[0]
    assert min(biases) > 0
    assert breadth < -0.15
    assert display > 0.03


def test_adding_a_campaign_leaves_the_others_byte_for_byte(tmp_path):
    for count in (2, 3):
        write_portfolio(tmp_path / str(count), campaigns=count, holdouts=1, customers=200)
    assert entries(tmp_path / "3")[:2] == entries(tmp_path / "2")
    for entry in entries(tmp_path / "2"):
        assert (tmp_path / "2" / entry["file"]).read_bytes() == (tmp_path / "3" / entry["file"]).read_bytes()


def test_more_holdouts_than_campaigns_are_refused(tmp_path):
    with pytest.raises(InputError, match="holdouts is 3"):
        write_portfolio(tmp_path, campaigns=2, holdouts=3)

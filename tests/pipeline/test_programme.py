"""A global control group through whole refreshes."""

import numpy as np
import pandas as pd
import yaml

from rnnm_dagster.pipeline.checks import CHECKS
from rnnm_dagster.report.page import render_report
from tests.logs.shop import Shop, blast, day, orders
from tests.pipeline.conftest import Site
from tests.report.test_page import part

EFFECT = 40.0


def test_the_group_calibrates_while_it_is_sound_and_outlasts_a_broken_log(tmp_path):
    events, site = orders(customers=1200, days=140), Site(tmp_path)
    group = events[["customer"]].drop_duplicates().sample(frac=0.3, random_state=5).assign(campaign="")
    sends = blast(events[~events["customer"].isin(group["customer"])], share=0.5)
    delay = np.random.default_rng(0).uniform(100.4, 114.3, len(sends))
    caused = sends[["customer"]].assign(at=day(delay), amount=EFFECT)
    shop = Shop(tmp_path).write(orders=pd.concat([events, caused]), sends=sends, holdouts=group)
    logs = shop.section(outcomes={"revenue": {"sum": "orders"}})
    site.home.config.write_text(yaml.safe_dump({"logs": logs, "settings": {"projections": 2}}))
    assert site.refresh().success
    first = site.results()
    whole = first["programme_lift"].set_index("quarter").loc["all"]
    assert whole["total_low"] < EFFECT * len(sends) < whole["total_high"]
    assert whole["agrees"]
    assert first["corrected_lift"]["evidence"].tolist() == ["calibrated"]
    page = site.home.report.read_text(encoding="utf-8")
    assert "All marketing together" in page
    assert "learnt from the global control group." in page

    (tmp_path / "orders.parquet").rename(tmp_path / "aside")
    assert not site.refresh().success
    pd.testing.assert_frame_equal(site.results()["programme_lift"], first["programme_lift"])

    (tmp_path / "aside").rename(tmp_path / "orders.parquet")
    others = events[["customer"]].drop_duplicates().sample(frac=0.3, random_state=6)
    shop.write(holdouts=others.assign(campaign=""))
    assert site.refresh().success
    last = site.results()
    assert last["programme_lift"].empty
    assert "sent about as much" in last["corrected_lift"]["reason"].item()
    assert "holdouts changed" in last["lift_changes"]["reason"].iloc[-1]
    assert "The global control group : Its members" in part(
        render_report(last), 'id="attention"', "</section>"
    )
    (check,) = (one for one in CHECKS if one.name == "control_group_usable")
    assert "sent about as much" in site.sql(check.query)[0][1]

"""Campaigns' work on a real Dask scheduler, with two worker processes on loopback."""

import os
import signal
import socket

import distributed
import pandas as pd
import pytest
import yaml

from rnnm_dagster.calibration import posterior
from rnnm_dagster.pipeline import cluster, log_tasks
from rnnm_dagster.warehouse import archive
from tests.pipeline.test_logs import ORDERS, deliver, section

SETTINGS = {"projections": 24}


@pytest.fixture
def dask():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(
        **options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    ) as running:
        yield running


@pytest.fixture
def local(plain, tmp_path):
    site = plain.copy(tmp_path / "local")
    site.configure(settings=SETTINGS)
    assert site.refresh().success
    return site.results()


def assert_same(site, expected):
    found = site.results()
    for name in ("matching_scores", "median_att", "balance", "corrected_lift"):
        pd.testing.assert_frame_equal(found[name], expected[name], check_exact=True)


@pytest.mark.system
def test_workers_do_all_the_work_on_customers_and_give_the_local_results(plain, local, dask, monkeypatch):
    monkeypatch.setattr(archive, "dump", None)
    plain.home.warehouse.unlink()
    plain.configure(settings=SETTINGS | {"dask_address": dask.scheduler_address})
    outcome = plain.refresh()
    assert outcome.success and outcome.recomputed["raw_campaigns"] == ["autumn", "spring"], outcome
    assert_same(plain, local)


@pytest.mark.system
def test_workers_fit_the_bias_model_too(calibrated, dask, monkeypatch):
    expected, config = calibrated.results(), yaml.safe_load(calibrated.home.config.read_text())
    config["settings"]["dask_address"] = dask.scheduler_address
    calibrated.home.config.write_text(yaml.safe_dump(config))
    calibrated.home.warehouse.unlink()
    monkeypatch.setattr(posterior, "fit_outcome", None)
    assert calibrated.refresh().success
    assert_same(calibrated, expected)


@pytest.mark.system
def test_workers_read_logs_and_build_their_campaigns_and_their_errors_quote_no_value(
    empty, tmp_path, dask, monkeypatch
):
    logs = section(deliver(empty, 200))
    empty.configure(settings=SETTINGS, logs=logs, campaigns=[], defaults={"conversion": None})
    local = empty.copy(tmp_path / "local")
    assert local.refresh().success
    monkeypatch.setattr(archive, "dump", None)
    monkeypatch.setattr(log_tasks, "load_records", None)
    settings = SETTINGS | {"dask_address": dask.scheduler_address}
    empty.configure(settings=settings, logs=logs, campaigns=[], defaults={"conversion": None})
    assert (outcome := empty.refresh()).success, outcome
    assert_same(empty, local.results())
    with distributed.Client(dask, set_as_default=False) as client:
        assert not any(client.run(lambda: len(log_tasks._loaded)).values())
        deliver(
            empty,
            200,
            ORDERS.assign(amount=ORDERS["amount"].astype(str).mask(ORDERS.index == 5, "Jo Bloggs")),
        )
        (reason,) = set(empty.refresh().failed.values())
        assert '"amount"' in reason and reason.count("rnnm validate") == 1
        assert "Bloggs" not in reason + str(client.get_worker_logs())


@pytest.mark.system
@pytest.mark.parametrize(("done", "victims"), [(1, 1), (0, 2)], ids=["one", "all"])
def test_killed_workers_lose_nothing(plain, local, dask, done, victims):
    with distributed.Client(dask, set_as_default=False) as client:
        pids = list(client.run(os.getpid).values())[:victims]

    def kill(step):
        while step.stage == "projection_att" and step.done == done and pids:
            os.kill(pids.pop(), signal.SIGKILL)

    plain.configure(settings=SETTINGS | {"dask_address": dask.scheduler_address})
    outcome = plain.refresh(progress=kill)
    assert outcome.success and not pids, outcome
    assert_same(plain, local)


@pytest.mark.system
def test_a_scheduler_lost_mid_run_stops_the_refresh_and_fails_no_campaign(plain, dask, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 3)
    plain.configure(settings=SETTINGS | {"dask_address": dask.scheduler_address})
    outcome = plain.refresh(progress=lambda step: step.stage == "projection_att" and dask.close())
    assert "cannot be reached" in outcome.error and not outcome.published and not outcome.failed


def test_an_unreachable_scheduler_is_a_clear_error_but_only_when_needed(plain, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        plain.refresh()
        plain.configure(settings={"dask_address": address})
        assert plain.refresh().success
        plain.write("autumn", 9)
        outcome = plain.refresh()
    assert f"{address} cannot be reached" in outcome.error and not outcome.published

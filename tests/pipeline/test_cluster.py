"""Scoring and matching on a real Dask scheduler, with two worker processes on loopback."""

import os
import signal
import socket

import distributed
import pandas as pd
import pytest

from rnnm_dagster.pipeline import cluster
from rnnm_dagster.warehouse import archive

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

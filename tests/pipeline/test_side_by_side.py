"""Small campaigns in this process and in real children of it."""

import os
import threading
import time
from functools import partial

import loky
import pandas as pd
import pytest

from rnnm_dagster.matching import threads
from rnnm_dagster.pipeline import side_by_side
from rnnm_dagster.pipeline.side_by_side import SideBySide
from rnnm_dagster.pipeline.workers import Failed
from rnnm_dagster.warehouse.artifact_store import ArtifactStore


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)


def test_little_work_or_one_campaign_starts_no_child(tmp_path):
    pool = SideBySide(ArtifactStore(tmp_path))
    assert not pool.takes([1000] * 10) and not pool.takes([side_by_side.SMALL_BYTES]) and not pool.started


def test_a_dead_childs_work_is_done_here_and_an_error_is_its_campaigns_own(tmp_path):
    parent, pool = os.getpid(), SideBySide(ArtifactStore(tmp_path))

    def work(number, files):
        if os.getpid() != parent:
            (files.folder / "died").touch()
            os.kill(os.getpid(), 9)
        deadline = time.monotonic() + 60
        while not (files.folder / "died").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return 6 // number

    assert pool.takes([side_by_side.SMALL_BYTES] * 4)
    *results, last = [wait() for wait in pool.submit_all([partial(work, number) for number in (1, 2, 3, 0)])]
    pool.close()
    assert results == [6, 3, 2] and isinstance(last, Failed) and (tmp_path / "died").exists()


def test_on_a_first_run_the_others_wait_for_the_first_campaigns_kernels(tmp_path):
    pool, started = SideBySide(ArtifactStore(tmp_path)), []

    def work(number, files):
        started.append(number)
        return threading.current_thread()

    first, *others = pool.submit_all([partial(work, number) for number in range(3)], uncompiled=True)
    assert first() is threading.current_thread() and started == [0]
    assert all(wait() is not threading.current_thread() for wait in others) and sorted(started) == [0, 1, 2]


@pytest.mark.system
def test_the_results_are_those_of_one_process(calibrated, monkeypatch):
    expected, elsewhere, admit = calibrated.results(), [], SideBySide._admit
    monkeypatch.setattr(side_by_side, "WORTH_STARTING_BYTES", 0)
    monkeypatch.setattr(SideBySide, "_admit", lambda *given: (admit(*given), elsewhere.append(True)))

    def await_child(step):
        deadline = time.monotonic() + 60
        while step.stage == "raw_campaigns" and not elsewhere and time.monotonic() < deadline:
            time.sleep(0.02)

    calibrated.home.warehouse.unlink()
    assert calibrated.refresh(progress=await_child).success and elsewhere
    for name in ("median_att", "holdout_lift", "segment_lift", "bias_parameters", "corrected_lift"):
        pd.testing.assert_frame_equal(calibrated.results()[name], expected[name], rtol=1e-9)

import asyncio
import os
import shutil
import signal
import time
from functools import partial

import pytest

from rnnm_dagster import InputError, RefreshFailed, refresh, results
from rnnm_dagster.errors import RnnmError


@pytest.fixture
def copy(home, published, tmp_path):
    return shutil.copytree(home, tmp_path / "home")


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_frees_the_home_and_a_failure_is_an_exception_inside_an_event_loop(copy, request):
    # A job that a shell started in the background ignores interrupts.
    handler, stages = signal.default_int_handler, set()
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler)))

    def interrupt(event):
        assert signal.getsignal(signal.SIGINT) is handler
        if not stages:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.5)
        stages.add(event.stage)

    with pytest.raises(KeyboardInterrupt):
        refresh(copy, progress=interrupt)
    assert len(results(copy)["refreshes"]) == 1

    async def cell():
        refresh(copy)

    (copy / "4.parquet").write_text("cut short")
    with pytest.raises(RefreshFailed, match="trial failed") as failure:
        asyncio.run(cell())
    assert list(failure.value.outcome.failed) == ["trial"]
    assert "trial (stale)" in repr(results(copy))


def test_a_folder_that_is_no_home_is_left_alone(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        refresh(tmp_path / "typo")
    with pytest.raises(RnnmError, match="does not exist yet"):
        results(tmp_path / "typo")
    assert not list(tmp_path.iterdir())


def test_results_save_and_audit(home, published, tmp_path):
    found = results(home)
    assert "twin" in published.recomputed["median_att"]
    assert "untested" in found.report(tmp_path / "report.html").read_text()
    with pytest.raises(RnnmError, match="force=True"):
        found.export(tmp_path / "report.html")
    assert len(found.weights("twin")) == 2000


def test_a_mistyped_table_gets_the_nearest_name(published):
    assert "balanse" not in published
    with pytest.raises(KeyError, match='Did you mean "balance"'):
        published["balanse"]

"""Work on several threads."""

import threading
import time

import pytest

from rnnm_dagster.matching import threads
from rnnm_dagster.matching.threads import thread_map


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)


def test_nested_work_keeps_its_order_and_starts_no_more_threads():
    seen = set()

    def count(path):
        seen.add(threading.get_ident())
        if len(path) == 3:
            return [path]
        return [
            leaf for leaves in thread_map(count, [path + digit for digit in "01234567"]) for leaf in leaves
        ]

    assert count("") == [f"{number:03o}" for number in range(512)]
    assert len(seen - {threading.get_ident()}) <= 3


def test_an_idle_thread_takes_up_nested_work():
    meeting = threading.Barrier(3, timeout=20)

    def outer(busy):
        return sorted(thread_map(lambda _: meeting.wait(), range(3))) if busy else []

    assert list(thread_map(outer, [True, False])) == [[0, 1, 2], []]


def test_the_first_error_is_raised_and_no_work_outlives_it():
    started, finished = [], []

    def work(number):
        started.append(number)
        time.sleep(0.05 * (number != 2))
        finished.append(number)
        if number in (1, 2):
            raise ValueError(number)

    with pytest.raises(ValueError, match="1"):
        list(thread_map(lambda _: list(thread_map(work, range(100))), range(2)))
    assert len(finished) == len(started) < 100


def test_a_map_can_be_closed_by_the_thread_that_runs_its_job():
    abandoned, closed = threading.Event(), threading.Event()

    def work(number):
        if number:
            abandoned.wait(20)
            results.close()
            closed.set()

    results = thread_map(work, range(2))
    next(results)
    abandoned.set()
    assert closed.wait(20)


@pytest.mark.parametrize(("gigabytes", "at_once"), [(1, 3), (2, 2), (3, 1)])
def test_items_that_need_much_memory_take_turns(gigabytes, at_once):
    meeting, running = threading.Barrier(at_once, timeout=20), set()

    def work(number):
        running.add(number)
        meeting.wait()
        count = len(running)
        meeting.wait()
        running.remove(number)
        return count

    assert max(thread_map(work, range(6), memory=gigabytes << 30)) == at_once

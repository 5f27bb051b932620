"""One campaign's trouble is its own, and nothing wrong is ever published."""

import errno
import json
import os
import subprocess
import sys
import threading

import dagster as dg
import duckdb
import pytest

from rnnm_dagster.calibration import holdout, posterior
from rnnm_dagster.matching import stages
from rnnm_dagster.pipeline.instance import open_instance
from rnnm_dagster.pipeline.run_lock import run_lock
from rnnm_dagster.warehouse import archive


def status(site):
    return site.results()["campaign_status"].set_index("campaign")


def test_a_broken_file_goes_stale_with_its_date_and_recovers_for_free(plain):
    before, date = plain.rows_of("autumn"), status(plain).loc["autumn", "last_good_at"]
    whole = plain.path("autumn").read_bytes()
    plain.path("autumn").write_bytes(whole[: len(whole) // 2])
    plain.write("spring", 9)
    outcome = plain.refresh()
    assert outcome.published and not outcome.success and list(outcome.failed) == ["autumn"]
    assert outcome.error is None and outcome.recomputed["median_att"] == ["spring"]
    assert status(plain).loc["autumn", ["status", "stale", "last_good_at"]].tolist() == ["failed", True, date]
    lifts = plain.results()["corrected_lift"].set_index("campaign")
    assert lifts.loc["autumn", "stale"].all() and not lifts.loc["spring", "stale"].any()
    assert set(lifts.loc["autumn", "last_good_at"]) == {date}
    # Overlap is with spring, whose audience has changed.
    assert plain.rows_of("autumn") | {"audience_overlap": ""} == before | {"audience_overlap": ""}

    plain.path("autumn").unlink()
    assert "no longer has" in plain.refresh().failed["autumn"]
    assert status(plain).loc["autumn", "last_good_at"] == date

    plain.path("autumn").write_bytes(whole)
    outcome = plain.refresh()
    assert outcome.success and "raw_campaigns" not in outcome.recomputed
    assert not plain.results()["corrected_lift"]["stale"].any()


def test_a_vanished_column_fails_until_the_definition_says_so(plain):
    frame = plain.frame("autumn")
    column = frame.filter(like="pre_").columns[0]
    frame.drop(columns=column).to_parquet(plain.path("autumn"))
    for _ in range(2):
        assert column in plain.refresh().failed["autumn"]
    plain.configure(entries=[{"name": "autumn", "exclude": [column]}])
    assert plain.refresh().success


@pytest.mark.parametrize(
    ("module", "function", "stage"),
    [(stages, "match", "projection_att"), (holdout, "holdout_lift", "experiments")],
)
def test_a_late_error_undoes_the_campaigns_earlier_stages(plain, monkeypatch, module, function, stage):
    real = getattr(module, function)

    def breaking(first, *others, **keys):
        if (first.rows.shape[1] if function == "match" else len(first)) == 1600:
            raise KeyError("customer 4711")
        return real(first, *others, **keys)

    monkeypatch.setattr(module, function, breaking)
    before = plain.rows_of("autumn")
    plain.write("autumn", 9, customers=1600, holdout_share=0.2)
    plain.write("winter", 10)
    plain.configure(entries=[{"name": "autumn", "holdout": "holdout"}])
    outcome = plain.refresh()
    assert list(outcome.failed) == ["autumn"] and "4711" not in outcome.failed["autumn"]
    assert status(plain).loc["autumn", "stage"] == stage and status(plain).loc["winter", "status"] == "ok"
    assert plain.rows_of("autumn") | {"audience_overlap": ""} == before | {"audience_overlap": ""}


def test_a_stale_lift_stays_when_the_model_moves(plain):
    before = plain.rows_of("autumn")
    plain.path("autumn").unlink()
    plain.configure(defaults={"attributes": {"breadth": 0.3}})
    (plain.root / "lift_tests.csv").write_text(
        "campaign,outcome,effect,se,estimand\nspring,revenue,3,1,att\n"
    )
    assert plain.refresh().published
    after, tables = plain.rows_of("autumn"), plain.results()
    assert all(after[name] == before[name] for name in ("corrected_lift", "increments"))
    assert "breadth" in tables["model_checks"].set_index("name").loc["attributes", "verdict"]
    cost = tables["portfolio_totals"].set_index("measure").loc["cost"]
    assert cost[["total", "n_campaigns", "n_left_out"]].tolist() == [500, 1, 1] and "stale" in cost["note"]


@pytest.mark.parametrize(
    "text", ["campaign,outcome,effect,se,estimand\nsummarised,converted,0.1,-1,att\n", None]
)
def test_bad_or_vanished_lift_tests_leave_the_last_good_ones_in_force(calibrated, text):
    before, path = calibrated.results()["corrected_lift"], calibrated.root / "lift_tests.csv"
    path.write_text(text) if text else path.unlink()
    outcome = calibrated.refresh()
    assert outcome.published and not outcome.success and not outcome.failed
    assert ('"se" is -1' if text else "has gone") in outcome.problems[0]
    assert calibrated.results()["corrected_lift"].equals(before)
    assert calibrated.results()["refreshes"]["problem"].notna().tolist() == [False, True]


def test_a_fit_that_has_not_converged_is_not_published(plain, monkeypatch):
    monkeypatch.setattr(posterior, "EFFORTS", ({"draws": 20, "tune": 20, "target_accept": 0.8},))
    (plain.root / "lift_tests.csv").write_text(
        "campaign,outcome,effect,se,estimand\nspring,revenue,3,1,att\n"
    )
    outcome = plain.refresh()
    assert not outcome.success and "did not converge" in outcome.problems[0]
    tables = plain.results()
    assert tables["bias_posterior"].empty
    assert (
        tables["corrected_lift"].set_index(["campaign", "outcome"]).loc[("autumn", "revenue"), "evidence"]
        == "withheld"
    )


def test_a_broken_config_changes_nothing(plain):
    published = plain.home.results.resolve()
    plain.configure(settings={"projektions": 3})
    outcome = plain.refresh()
    assert not outcome.published and 'unknown key "projektions"' in outcome.error
    assert plain.home.results.resolve() == published


def test_a_folder_that_is_not_a_home_is_left_alone(empty):
    assert "rnnm init" in empty.refresh().error
    assert not list(empty.root.iterdir())


def test_a_full_disk_stops_the_refresh_and_fails_no_campaign(plain, monkeypatch):
    def full(value, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    published = plain.home.results.resolve()
    plain.write("autumn", 9)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "dump", full)
        outcome = plain.refresh()
    assert "the disk is full" in outcome.error and not outcome.failed
    assert plain.home.results.resolve() == published
    assert plain.refresh().success


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_a_flipped_bit_never_reaches_a_lift(plain, tmp_path):
    calm = plain.copy(tmp_path / "calm")
    flip_a_bit(plain.stored("autumn", "encoded_covariates"))
    flip_a_bit(plain.stored("spring", "audiences"))
    for site in (plain, calm):
        site.configure(settings={"seed": 1})
    outcome = plain.refresh()
    assert "damaged" in outcome.failed["autumn"] and outcome.recomputed["audiences"] == ["spring"]
    assert plain.refresh().success and calm.refresh().success
    for name in ("corrected_lift", "audience_overlap"):
        assert plain.results()[name].equals(calm.results()[name])


def refresh_in_a_process(site, prelude="", **keys):
    script = (
        "import json, os, sys; from rnnm_dagster.home import Home; from rnnm_dagster.pipeline import launch\n"
        f"listen = None\n{prelude}\n"
        "print(json.dumps(vars(launch.refresh(Home.find(sys.argv[1]), progress=listen))))"
    )
    command = [sys.executable, "-c", script, site.root]
    return subprocess.run(command, check=False, capture_output=True, text=True, **keys)


def test_a_killed_refresh_is_resumed_and_its_run_closed(plain):
    kill = (
        "from rnnm_dagster.warehouse import cache; cache.SAVE_SECONDS = 0\n"
        "def listen(step):\n"
        "    if (step.stage, step.campaign) == ('projection_att', 'spring'): os.kill(os.getpid(), 9)"
    )
    published = plain.home.results.resolve()
    plain.configure(settings={"seed": 1})
    assert refresh_in_a_process(plain, kill).returncode == -9
    assert plain.home.results.resolve() == published
    outcome = plain.refresh(recorded=True)
    assert outcome.success and outcome.recomputed["projection_att"] == ["spring"]
    assert "matching_scores" not in outcome.recomputed
    with open_instance(plain.home) as instance:
        statuses = [run.status for run in instance.get_runs()]
    assert statuses == [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    assert not list(plain.home.output.glob("locks/*.busy"))


# Stands in for the kernel, which kills whichever process takes up the largest campaign.
OUT_OF_MEMORY = """
import os, sys
def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith("huge.parquet"):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
"""


@pytest.mark.system
def test_a_campaign_that_gets_its_process_killed_stops_one_refresh_and_no_more(plain, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(OUT_OF_MEMORY)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    plain.write("huge", 3)
    plain.write("spring", 9)
    assert refresh_in_a_process(plain, env=environment).returncode == -9
    for recomputed in (["spring"], None):
        outcome = json.loads(refresh_in_a_process(plain, env=environment).stdout)
        assert outcome["published"] and outcome["recomputed"].get("median_att") == recomputed
        assert list(outcome["failed"]) == ["huge"] and "lack of memory" in outcome["failed"]["huge"]


def test_a_refresh_waits_its_turn_and_not_for_an_analyst(plain):
    waiting, outcomes = threading.Event(), []

    def second():
        outcomes.append(plain.refresh(progress=lambda step: step.stage == "waiting" and waiting.set()))

    with duckdb.connect(plain.home.results) as analyst:
        with run_lock(plain.home.output / "locks", "first", lambda: None):
            (thread := threading.Thread(target=second)).start()
            assert waiting.wait(120) and not outcomes
        thread.join()
        assert outcomes[0].success
        assert analyst.execute("SELECT max(refresh_id) FROM refreshes").fetchall() == [(1,)]
    assert plain.results()["refreshes"]["refresh_id"].max() == 2


def test_odd_names_stay_text_and_ids_stay_private(tmp_path, empty):
    site = empty.copy(tmp_path / "o'brien's hôme")
    name, outcome = 'é/\'); DROP TABLE campaigns; -- "%s" <b>', 'spend "€"; --'
    frame = site.write("odd", 1).rename(columns={"revenue": outcome})
    frame["customer_id"] = [f"secret-{number}" for number in range(len(frame))]
    frame.rename(columns=lambda column: column.replace("pre_", "pre_'\"/")).to_parquet(site.path("odd"))
    entries = [{"name": name, "file": "campaigns/odd.parquet"}]
    site.configure(
        defaults={"outcomes": [outcome], "revenue": outcome, "conversion": None}, campaigns=entries
    )
    result = site.refresh(recorded=True)
    assert result.success, result
    tables = site.results()
    assert tables["corrected_lift"][["campaign", "outcome"]].to_numpy().tolist() == [[name, outcome]]
    assert not any("secret-" in table.to_csv() for table in tables.values())
    logs = [path for path in (site.home.output / "dagster").rglob("*") if path.is_file()]
    assert not any(b"secret-" in path.read_bytes() for path in (site.home.report, *logs))

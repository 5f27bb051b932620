import os

from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.instance import open_instance


def test_dagster_keeps_its_runs_in_a_home_that_reads_like_a_url(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    home = Home(tmp_path / "a%20b")
    with open_instance(home) as instance:
        assert instance.get_runs_count() == 0
    assert (home.output / "dagster/history/runs.db").stat().st_size


def test_odd_homes_file_names_and_folders_of_parts(empty, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    frame = empty.write("plain", 1, customers=600)
    empty.path("plain").rename(empty.path(os.fsdecode(b"caf\xe9")))
    empty.path("parts").mkdir()
    frame[:200].to_parquet(empty.path("parts") / "part-0.parquet")
    frame[200:].to_parquet(empty.path("parts") / "part-1.parquet")
    empty.configure()
    site = empty.copy(tmp_path / "100% a%20b #1 [x] what?")
    outcome = site.refresh(recorded=True)
    assert outcome.success, outcome
    counts = site.results()["raw_campaigns"].groupby("campaign")["n_treated"].max().to_dict()
    assert counts == dict.fromkeys([r"caf\xe9", "parts"], frame.exposed.sum())
    assert (site.home.output / "dagster/history/runs.db").stat().st_size

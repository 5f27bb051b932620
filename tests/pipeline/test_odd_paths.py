import os

import pytest


@pytest.mark.parametrize("name", ["what?", "100% a%20b #1 [x]"])
def test_odd_homes_file_names_and_folders_of_parts(name, empty, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    frame = empty.write("plain", 1, customers=600)
    empty.path("plain").rename(empty.path(os.fsdecode(b"caf\xe9")))
    empty.path("parts").mkdir()
    frame[:200].to_parquet(empty.path("parts") / "part-0.parquet")
    frame[200:].to_parquet(empty.path("parts") / "part-1.parquet")
    empty.configure()
    site = empty.copy(tmp_path / name)
    outcome = site.refresh(recorded=True)
    assert outcome.success, outcome
    counts = site.results()["raw_campaigns"].groupby("campaign")["n_treated"].max().to_dict()
    assert counts == dict.fromkeys([r"caf\xe9", "parts"], frame.exposed.sum())
    assert (site.home.output / "dagster/history/runs.db").stat().st_size

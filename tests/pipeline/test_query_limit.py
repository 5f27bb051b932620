import sqlite3
from contextlib import closing


def test_a_locked_table_fails_only_its_campaign(empty, monkeypatch):
    path = empty.root / "shop.db"
    monkeypatch.setenv("RNNM_DATABASE_URL", f"sqlite:///{path}")
    frame = empty.write("filed", 1)
    queried = {"name": "queried", "sql": "SELECT * FROM customers", "timeout_seconds": 0.5}
    empty.configure(campaigns=[queried, {"file": empty.path("filed").relative_to(empty.root).as_posix()}])
    with closing(sqlite3.connect(path)) as holder:
        frame.to_sql("customers", holder, index=False)
        holder.execute("BEGIN EXCLUSIVE")
        outcome = empty.refresh()
    assert set(outcome.failed) == {"queried"}
    assert "did not finish within 0.5 seconds" in outcome.failed["queried"]
    assert set(empty.results()["corrected_lift"]["campaign"]) == {"filed"}

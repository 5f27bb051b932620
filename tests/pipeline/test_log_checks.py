"""What the Dagster UI says of the logs."""

import numpy as np
import pandas as pd
import yaml

from tests.pipeline.conftest import Site
from tests.pipeline.runs import failure, run

START = pd.Timestamp("2025-01-01")


def test_faulty_logs_fail_their_checks_and_an_open_window_does_not(tmp_path):
    rng = np.random.default_rng(0)
    days = rng.choice(np.r_[0:20, 25:120], 8000) + rng.random(8000)
    times = (START + pd.to_timedelta(days, "D")).floor("s")
    pd.DataFrame({"id": rng.integers(0, 300, 8000), "at": times}).to_parquet(tmp_path / "orders.parquet")
    sends = [("early", 10, range(250, 400)), ("late", 115, range(50)), ("next", 130, range(50))]
    pd.concat(
        pd.DataFrame({"id": ids, "name": name, "at": START + pd.Timedelta(days=day, hours=9)})
        for name, day, ids in sends
    ).to_parquet(tmp_path / "sends.parquet")
    logs = {
        "sends": {"file": "sends.parquet", "id": "id", "campaign": "name", "at": "at"},
        "events": {"orders": {"file": "orders.parquet", "id": "id", "at": "at"}},
        "outcomes": {"orders": {"count": "orders"}},
    }
    (tmp_path / "campaigns.yaml").write_text(yaml.safe_dump({"logs": logs}))
    result = run(Site(tmp_path), "logs", "log_campaigns")
    assert result.success, failure(result)
    failed = {
        check.check_name: [record.data["subject"] for record in check.metadata["findings"].records]
        for check in result.get_asset_check_evaluations()
        if not check.passed
    }
    assert failed == {
        "no_gaps": ["orders"],
        "not_stalled": ["orders"],
        "ids_join": ["sends"],
        "sends_measured": ["early"],
    }
    shown = result.asset_materializations_for_node("log_campaigns")[0].metadata
    assert shown["campaigns maturing"].value == 2
    assert shown["next lift due"].value == "2025-05-24 09:00"

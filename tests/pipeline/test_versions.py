"""Stored results are reused until their stage's version changes, so new numbers need a new version.

After raising a version, run `RNNM_RECORD_RESULTS=1 pytest tests/pipeline/test_versions.py`.
"""

import json
import os
from pathlib import Path

import pytest

from rnnm_dagster.pipeline.assets import ASSETS
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

KNOWN = Path(__file__).with_name("known_results.json")


def test_no_stages_numbers_change_without_its_version(calibrated_original):
    tables, known, found = calibrated_original.results(), json.loads(KNOWN.read_text()), {}
    for asset in ASSETS:
        if asset.name in {table.name for table in PUBLISHED if table.scope != "kept"}:
            sums = tables[asset.name].select_dtypes("number").abs().sum()
            versions = ".".join(str(one.version) for one in (*asset.ancestors, asset))
            found[asset.name] = {
                "versions": versions,
                "sums": {name: float(f"{x:.6g}") for name, x in sums.items()},
            }
            if known.get(asset.name, {}).get("versions") == versions:
                # Processors round differently, which moves a few matches and every draw of the sampler.
                sampled = "bias_posterior" in {one.name for one in (*asset.ancestors, asset)}
                expected = pytest.approx(known[asset.name]["sums"], rel=0.25 if sampled else 0.01, abs=1e-3)
                assert found[asset.name]["sums"] == expected, f"Raise the version of {asset.name}."
    if os.environ.get("RNNM_RECORD_RESULTS"):
        rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in found.items())
        KNOWN.write_text(f"{{\n{rows}\n}}\n")
    else:
        assert {name: one["versions"] for name, one in found.items()} == {
            name: one["versions"] for name, one in known.items()
        }, "Record the new results, as this file's first lines say."

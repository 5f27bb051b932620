"""The store, its format, publishing, and the customer-level files."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.checks import Check
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.logs.parts import Stored
from rnnm_dagster.warehouse import archive
from rnnm_dagster.warehouse import format as formats
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.dictionary import data_dictionary
from rnnm_dagster.warehouse.faults import DamagedFileError, RefreshError
from rnnm_dagster.warehouse.publish import linked_refresh, publish
from rnnm_dagster.warehouse.results import read_results
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables.catalogue import TABLES


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.output.mkdir()
    return home


@pytest.fixture
def store(home):
    store = Store(home.warehouse)
    yield store
    store.close()


def test_the_data_dictionary_is_current():
    page = Path(__file__).parents[2] / "docs" / "data-dictionary.md"
    assert page.read_text(encoding="utf-8") == data_dictionary(), "Regenerate it, as its top says."


def test_keys_and_lineage_name_declared_columns():
    columns = {f"{table.name}.{name}" for table in TABLES.values() for name in table.names}
    for table in TABLES.values():
        assert set(table.key) <= set(table.names)
        assert {source for column in table.columns for source in column.sources} <= columns


def test_a_newer_format_is_refused_untouched(home, store):
    store.rows("UPDATE warehouse_format SET version = version + 1")
    store.rows("PRAGMA disable_checkpoint_on_shutdown")
    store.close()
    files = {path: path.read_bytes() for path in home.output.iterdir()}
    assert len(files) == 2
    with pytest.raises(RefreshError, match="Upgrade rnnm-dagster"):
        Store(home.warehouse)
    assert {path: path.read_bytes() for path in home.output.iterdir()} == files


def test_a_migration_is_done_whole_or_not_at_all(home, store, monkeypatch):
    store.rows("INSERT INTO refreshes (campaigns) VALUES (5); ALTER TABLE refreshes DROP failed")
    store.close()
    present = formats.FORMAT
    monkeypatch.setattr(formats, "FORMAT", present + 2)
    migrations = {
        present: lambda connection: connection.execute("UPDATE refreshes SET campaigns = campaigns * 100"),
        present + 1: lambda connection: connection.execute("FROM nowhere"),
    }
    monkeypatch.setattr(formats, "MIGRATIONS", migrations)
    with pytest.raises(duckdb.Error):
        Store(home.warehouse)
    migrations[present + 1] = lambda connection: None
    for _ in range(2):
        migrated = Store(home.warehouse)
        assert migrated.rows("SELECT campaigns, failed FROM refreshes") == [(500, None)]
        migrated.close()


def test_a_file_that_is_not_a_warehouse_gets_a_clear_message(home):
    home.warehouse.write_bytes(b"junk" * 5000)
    with pytest.raises(RefreshError, match="cannot be opened"):
        Store(home.warehouse)


def test_a_readers_leftover_log_is_not_replayed_onto_newer_results(home, store):
    with pytest.raises(RnnmError, match="rnnm refresh"):
        read_results(home)
    publish(store, home, 1)
    with duckdb.connect(home.results) as analyst:
        analyst.execute(
            "PRAGMA disable_checkpoint_on_shutdown; INSERT INTO lift_history (campaign) VALUES ('mine')"
        )
    store.rows("INSERT INTO lift_history (campaign) VALUES ('spring')")
    publish(store, home, 2)
    assert linked_refresh(home) == 2
    with duckdb.connect(home.results) as analyst:
        assert analyst.execute("SELECT campaign FROM lift_history").fetchall() == [("spring",)]
        ((version,),) = analyst.execute("SELECT tags['storage_version'] FROM duckdb_databases").fetchall()
    assert version.startswith("v1.0.0")


def test_publishing_without_symlinks(home, store, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    publish(store, home, 1)
    store.rows("INSERT INTO lift_history (campaign) VALUES ('spring')")
    publish(store, home, 2)
    assert not home.results.is_symlink()
    assert list(read_results(home)["lift_history"]["campaign"]) == ["spring"]


def test_values_come_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(50, 7))
    arrays = [matrix, np.asfortranarray(matrix), matrix[::2, ::3], matrix > 0, np.empty((50, 0), np.float32)]
    wide = pd.DataFrame(rng.integers(9, size=(3, 40))).add_prefix("x")
    wide["kind"], wide["text"] = pd.Categorical(["b", None, "a"], ["b", "a", "c"]), ["007", "é", None]
    wide["day"] = pd.to_datetime(["2026-01-02", None, "2026-03-04"])
    rest = {"check": Check("a", True, 0.1, "Fine."), 3: (None, np.float32(0.5), [float("inf")])}
    archive.dump([arrays, wide, pd.DataFrame(index=range(4)), rest], tmp_path / "value")
    found, frame, bare, others = archive.load(tmp_path / "value")
    for before, after in zip(arrays, found, strict=True):
        np.testing.assert_array_equal(before, after, strict=True)
    assert found[1].flags.f_contiguous and bare.shape == (4, 0) and others == rest
    pd.testing.assert_frame_equal(frame, wide)


@dataclass
class Foreign:
    value: int


def test_damaged_files_and_foreign_classes_are_refused_and_removed(home):
    writer, value = ArtifactStore(home.output), [np.arange(50), pd.DataFrame({"a": range(50)})]
    writer.put("foreign", Foreign(1))
    writer.put("whole", value)
    whole = (home.output / "whole").read_bytes()
    for size in (0, 5, 300, len(whole) - 30):
        (home.output / f"cut{size}").write_bytes(whole[:size])
    for name in {*writer.names(), "absent"} - {"whole"}:
        with pytest.raises(DamagedFileError):
            ArtifactStore(home.output).get(name)
    assert writer.names() == {"whole"}
    for place in range(0, len(whole), 7):
        (home.output / "flipped").write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        # A bit of a date or a spare field changes nothing.
        with suppress(DamagedFileError):
            array, frame = ArtifactStore(home.output).get("flipped")
            assert np.array_equal(array, value[0]) and frame.equals(value[1])


def test_a_named_tuple_comes_back_with_its_names(tmp_path):
    archive.dump([Stored({"sends": ["a"]}, {})], tmp_path / "value")
    assert archive.load(tmp_path / "value")[0].parts == {"sends": ["a"]}

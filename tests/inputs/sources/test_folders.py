"""A folder of parts gives what one file of the same rows does."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import find_campaigns, watched_files
from rnnm_dagster.inputs.drafting import draft_from_files
from rnnm_dagster.inputs.loading import load_customers
from rnnm_dagster.inputs.parsing.table import Request
from rnnm_dagster.inputs.sources.files import hash_file, open_file
from rnnm_dagster.inputs.sources.kinds import File

DEFAULTS = "defaults: {id: id, treatment: t, outcomes: y, covariates: pre_*}\n"


def export(table, folder, names=("part-00000-ab.snappy.parquet", "part-00001-ab.snappy.parquet")):
    folder.mkdir(parents=True)
    table[:25].to_parquet(folder / names[0], index=False)
    table[25:].to_parquet(folder / names[1], index=False)
    return folder


def sizes(home):
    return {c.name: len(load_customers(c).customers) for c in find_campaigns(home, load_config(home))}


@pytest.mark.parametrize("name", ["spring", "spring.parquet"])
def test_parts_differ_in_order_width_and_emptiness(name, table, load, assert_is_table, tmp_path):
    folder = tmp_path / name
    (folder / "_temporary").mkdir(parents=True)
    table[:1].assign(pre_spend=None).to_parquet(folder / "part-0.parquet", index=False)
    table[1:30].astype({"t": "int8"}).to_parquet(folder / "part-1.parquet", index=False)
    table[:0][["id"]].to_parquet(folder / "part-2.parquet", index=False)
    table[30:].iloc[:, ::-1].to_parquet(folder / "part-3.parquet", index=False)
    table.to_parquet(folder / "_temporary" / "part-9.parquet")
    for extra in ("_SUCCESS", ".part-0.parquet.crc", "_committed_1", "part-4.parquet"):
        (folder / extra).touch()
    assert_is_table(load(None, name, id="id").customers)


def test_text_parts_and_the_place_of_a_bad_value(table, load, assert_is_table, tmp_path):
    (folder := tmp_path / "spring").mkdir()
    table[:25].to_csv(folder / "part-0.csv", index=False)
    (folder / "part-1.csv").touch()
    (folder / "part-2.csv.gz").write_bytes(gzip.compress(b""))
    table[25:].to_csv(folder / "part-3.csv.gz", index=False)
    assert_is_table(load(None, "spring", id="id").customers)
    table[25:].assign(y=["1.5", "soon", *table.y[27:]]).to_csv(folder / "part-3.csv.gz", index=False)
    with pytest.raises(InputError, match=r'spring, part-3.csv.gz, line 3: "y" is "soon"'):
        load(None, "spring")
    table[25:26].to_csv(folder / "part-3.csv.gz", index=False, header=False)
    with pytest.raises(InputError, match="every part with a header"):
        load(None, "spring")


def test_parts_of_different_types_keep_their_values(load, tmp_path):
    (folder := tmp_path / "spring").mkdir()
    ids = [2**62 + 1, 2**62 + 2, 2**63 + 1, 2**63 + 2]
    first = {"id": ids[:2], "t": [0, 1], "y": [1.234, 2.0], "pre_a": [1, 2]}
    second = {"id": pa.array(ids[2:], pa.uint64()), "t": [False, True], "y": ["7", "8"], "pre_a": [0.5, None]}
    for number, columns in enumerate((first, second)):
        pq.write_table(pa.table(columns), folder / f"part-{number}.parquet")
    customers = load(None, "spring", id="id").customers
    assert list(customers.labels.id) == list(map(str, ids))
    assert list(customers.outcomes.y) == [1.234, 2, 7, 8]
    assert list(customers.covariates.pre_a[:3]) == [1, 2, 0.5]


def test_subfolders_are_columns(table, load, make_home, tmp_path):
    table.loc[:4, "pre_region"] = None
    table.to_parquet(tmp_path / "spring", partition_cols=["pre_region", "t"], index=False)
    customers = load(None, "spring", id="id").customers
    read = customers.covariates.assign(t=customers.treated).set_index(customers.labels.id).loc[table.id]
    assert list(read.pre_region.astype(object).fillna("")) == list(table.pre_region.fillna(""))
    assert list(read.t) == list(table.t == 1)
    for pattern in ("*", "spring/*", "spring/**/*.parquet", "**/*"):
        assert sizes(make_home(f"{DEFAULTS}campaigns: [{{files: '{pattern}'}}]")) == {"spring": 60}
    home = make_home(f"{DEFAULTS}campaigns: [{{files: spring/*/t=1/*}}]")
    with pytest.raises(InputError, match="only some parts of spring"):
        sizes(home)


@pytest.mark.parametrize("entry", ["files: all/*", "files: all/*/*", "file: all, campaign_column: campaign"])
def test_a_subfolder_for_each_campaign(entry, table, make_home, tmp_path):
    table.assign(campaign=["a"] * 25 + ["b"] * 35).to_parquet(tmp_path / "all", partition_cols=["campaign"])
    assert sizes(make_home(f"{DEFAULTS}campaigns: [{{{entry}}}]")) == {"a": 25, "b": 35}


@pytest.mark.parametrize("pattern", ["in/*", "in/*/*.parquet", "in/*/*", "in/**/*"])
def test_a_pattern_takes_a_folder_of_parts_as_one_campaign(pattern, table, make_home, tmp_path):
    (export(table, tmp_path / "in/spark") / "_SUCCESS").touch()
    export(table, tmp_path / "in/duck", ("data_0.parquet", "data_1.parquet"))
    export(table, tmp_path / "in/named.parquet", ("a.parquet", "b.parquet"))
    home = make_home(f"{DEFAULTS}campaigns: [{{files: '{pattern}'}}]")
    assert sizes(home) == {"duck": 60, "named": 60, "spark": 60}


@pytest.mark.parametrize("names", [("autumn", "spring"), ("data_1", "data_2"), ("week_0", "week_1")])
def test_files_that_people_named_stay_campaigns(names, table, make_home, tmp_path):
    export(table, tmp_path / "in", [f"{name}.parquet" for name in names])
    export(table, tmp_path / "in/archive", ("old.parquet", "older.parquet"))
    assert sizes(make_home(f"{DEFAULTS}campaigns: [{{files: in/*}}]")) == {names[0]: 25, names[1]: 35}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("_temporary/0", b"", "half written"),
        ("part-2.parquet.tmp", b"PAR1", "half written"),
        ("part-2.parquet", b"PAR1", "part-2.parquet is not a whole Parquet file"),
        ("part-2.parquet", b"", "part-2.parquet is empty"),
        ("part-2.orc", b"ORC", "not a format"),
        ("part-2.csv", b"id,t,y\n1,1,1\n", 'part-2.csv lacks "pre_spend"'),
        ("_delta_log/0.json", b"{}", "deleted rows"),
    ],
)
def test_a_folder_that_is_not_the_whole_table_is_refused(name, content, message, table, load, tmp_path):
    path = export(table, tmp_path / "spring") / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(None, "spring")


def test_changes_to_any_part_are_noticed(table, make_home, tmp_path):
    folder = export(table, tmp_path / "spring")
    home = make_home(f"{DEFAULTS}campaigns: [{{file: spring}}]")
    assert folder in watched_files(home, load_config(home))
    renamed = export(table, tmp_path / "again", ("part-0-cd.parquet", "part-1-cd.parquet"))
    before, state, opened = (
        hash_file(folder, ""),
        File(folder, "").stamp(),
        open_file(folder, Request("spring")),
    )
    assert hash_file(renamed, "") == before
    table[30:].to_parquet(max(folder.iterdir()), index=False)
    assert hash_file(folder, "") != before
    assert File(folder, "").stamp() != state
    with pytest.raises(InputError, match="changed while"):
        opened.read([0])


def test_init_drafts_a_folder(table, make_home, tmp_path):
    folder = export(table, tmp_path / "spring.parquet")
    assert sizes(make_home(draft_from_files([folder], make_home("")))) == {"spring": 60}

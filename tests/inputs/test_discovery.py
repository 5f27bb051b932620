import pandas as pd
import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import find_campaigns, watched_files
from rnnm_dagster.inputs.formats import delimited
from rnnm_dagster.inputs.loading import load_customers
from rnnm_dagster.inputs.reading import read_campaign
from rnnm_dagster.validation.home import validate_home

TOP = 'defaults: {treatment: t, outcomes: y, covariates: "pre_*"}\ncampaigns:\n'
PATTERN = TOP + "  - {files: in/*, holdout: held}\n"
SPLIT = TOP + "  - {file: all.csv, campaign_column: pre_campaign, id: id}\n"


def find(home, before=None):
    known = {name: campaign.origin for name, campaign in (before or {}).items()}
    return {campaign.name: campaign for campaign in find_campaigns(home, load_config(home), known)}


def fingerprint(campaign):
    return read_campaign(campaign).summary.data_hash


@pytest.fixture
def held(table):
    return table.assign(held=(table.t == 0) & (table.index < 20))


def test_a_campaign_per_file(make_home, table, held):
    config = PATTERN + "  - {name: Own, file: in/c.csv}\n  - {name: A.v2, cost: 5}\nretired: [OLD]\n"
    clutter = dict.fromkeys(["in/.hidden.csv", "in/~$a.xlsx", "in/d.csv.part", "in/old.csv"], "")
    home = make_home(config, {"in/a.v2.csv": table, "in/b.csv": held, "in/c.csv": table, **clutter})
    found = find(home)
    assert {name: campaign.definition.cost for name, campaign in found.items()} == {
        "a.v2": 5,
        "b": None,
        "Own": None,
    }
    assert load_customers(found["a.v2"]).customers.holdout is None
    assert list(load_customers(found["b"]).customers.holdout) == list(held.held)
    assert found["a.v2"].reading_hash == found["b"].reading_hash != found["Own"].reading_hash
    watched = {path.name for path in watched_files(home, load_config(home))}
    assert watched == {"campaigns.yaml", "a.v2.csv", "b.csv", "c.csv", "old.csv"}


def test_a_holdout_column_must_be_in_some_file(make_home, table, held):
    home = make_home(PATTERN, {"in/a.csv": table, "in/b.csv": held.rename(columns={"held": "helt"})})
    a, b = validate_home(home).campaigns
    assert "nor has any other table" in a.problems[0] and 'Did you mean "helt"' in b.problems[0]


def test_a_broken_file_with_the_only_holdout_fails_alone(make_home, table):
    a, b = validate_home(make_home(PATTERN, {"in/a.csv": table, "in/b.csv": ""})).campaigns
    assert not a.problems and "is empty" in b.problems[0]


def test_only_an_edit_removes_a_campaign(make_home, held):
    home = make_home(PATTERN, {"in/a.csv": held, "in/b.csv": held})
    before = find(home)
    (home.root / "in/b.csv").unlink()
    after = find(home, before)
    with pytest.raises(InputError, match='no longer has "b"'):
        fingerprint(after["b"])
    assert list(find(home, after)) == ["a", "b"]
    assert list(find(make_home(PATTERN + "retired: [b]"), after)) == ["a"]
    assert list(find(make_home(TOP + "  - file: in/a.csv"), after)) == ["a"]


def test_a_pattern_with_no_files_fails_until_one_arrives(make_home, held):
    empty = find(make_home(PATTERN))
    with pytest.raises(InputError, match="No file matches"):
        load_customers(empty["in/*"])
    assert list(find(make_home(PATTERN, {"in/a.csv": held}), empty)) == ["a"]


def test_clashing_and_unknown_names(make_home, held):
    found = find(
        make_home(PATTERN + "  - {name: sprng, cost: 1}", {"in/spring.csv": held, "in/Spring.tsv": held})
    )
    with pytest.raises(InputError, match="are both the campaign"):
        load_customers(found["Spring"])
    with pytest.raises(InputError, match='Did you mean "Spring"'):
        load_customers(found["sprng"])


def test_a_column_may_not_vanish(make_home, table, held):
    home = make_home(PATTERN, {"in/a.csv": held, "in/b.csv": held})
    before = read_campaign(find(home)["a"]).summary
    found = find(make_home(PATTERN, {"in/a.csv": table.drop(columns="pre_spend")}))
    with pytest.raises(InputError, match='no longer has "held", "pre_spend"'):
        read_campaign(found["a"], before)


def test_the_fingerprint_follows_the_content(make_home, held):
    found = find(make_home(PATTERN, {"in/a.csv": held, "in/b.csv": held, "in/c.csv": held[1:]}))
    assert fingerprint(found["a"]) == fingerprint(found["b"]) != fingerprint(found["c"])


@pytest.fixture
def stacked(table):
    parts = [table.assign(pre_campaign=name) for name in ("spring", "été/1", "autumn")]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def test_a_campaign_per_value_from_one_reading(make_home, stacked, assert_is_table, monkeypatch):
    parses, parse = [], delimited._parse
    monkeypatch.setattr(delimited, "_parse", lambda *arguments: parses.append(1) or parse(*arguments))
    stacked.loc[0, "pre_campaign"] = " Spring"
    found = find(make_home(SPLIT, {"all.csv": stacked}))
    assert set(found) == {"spring", "été/1", "autumn"}
    for campaign in found.values():
        fingerprint(campaign)
        assert_is_table(load_customers(campaign).customers)
    assert len(parses) == 1


def test_one_campaigns_rows_do_not_touch_anothers(make_home, stacked, assert_is_table):
    before = {name: fingerprint(one) for name, one in find(make_home(SPLIT, {"all.csv": stacked})).items()}
    stacked = stacked.astype({"y": object})
    stacked.loc[3, "y"] = "soon"
    found = find(make_home(SPLIT, {"all.csv": stacked}))
    assert all(fingerprint(found[name]) == before[name] for name in ("autumn", "été/1"))
    assert_is_table(load_customers(found["autumn"]).customers)
    with pytest.raises(InputError, match=r'all\.csv \(spring\), line 5: "y" is "soon"'):
        load_customers(found["spring"])


@pytest.mark.parametrize(
    ("own", "shown"),
    [(["1.234", "2.345"], ["1.5", "1,5"]), (["01/02/2026", "03/04/2026"], ["25/03/2026", "03/25/2026"])],
)
def test_a_spelling_that_other_campaigns_settle_is_in_the_hash(make_home, table, own, shown):
    table = table[["id", "t", "y"]].astype({"y": int})

    def spring(other):
        parts = [
            table.assign(pre_campaign="spring", pre_x=own * 30),
            table.assign(pre_campaign="b", pre_x=other),
        ]
        return fingerprint(find(make_home(SPLIT, {"all.csv": pd.concat(parts)}))["spring"])

    assert spring(shown[0]) == spring(shown[0].replace("5", "6")) != spring(shown[1])


def test_order_is_in_the_hash_only_without_an_id(make_home, stacked):
    for config, same in ((SPLIT, True), (SPLIT.replace(", id: id", ""), False)):
        one, other = (
            fingerprint(find(make_home(config, {"all.csv": rows}))["spring"])
            for rows in (stacked, stacked[::-1])
        )
        assert (one == other) is same


def test_an_unreadable_table_fails_its_campaigns_and_removes_none(make_home, stacked):
    before = find(make_home(SPLIT, {"all.csv": stacked}))
    stacked.loc[4, "pre_campaign"] = ""
    found = find(make_home(SPLIT, {"all.csv": stacked}), before)
    assert found.keys() == before.keys()
    with pytest.raises(InputError, match='line 6: "pre_campaign" has no value'):
        fingerprint(found["autumn"])

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.config.draft import STARTER
from rnnm_dagster.inputs.drafting import draft_from_files
from rnnm_dagster.validation.home import validate_home

TOP = 'defaults: {id: id, treatment: t, outcomes: y, covariates: "pre_*"}\ncampaigns:\n'


def test_every_problem_at_once(make_home, table):
    config = TOP + "  - {file: a.csv, cots: 3}\n  - {file: b.csv}\n  - {file: c.csv}\nsettings: {seed: x}\n"
    files = {
        "a.csv": table.assign(id="same", y="lots", pre_joined="01/02/26"),
        "b.csv": table,
        "lift_tests.csv": "campaign,outcome,effect,se,estimand\nb,y,1,0,att\nd,y,1,1,att\n",
    }
    home = make_home(config, files)
    validation = validate_home(home)
    expected = [
        "seed",
        '"cots"',
        "repeats the id",
        '"lots"',
        "date_order",
        "c.csv does not",
        '"se" is 0',
        '"d"',
    ]
    assert len(validation.problems) == len(expected)
    assert all(words in problem for words, problem in zip(expected, validation.problems, strict=True))
    a, b, _ = validation.campaigns
    assert list(a.columns.column) == ["t", "pre_spend", "pre_member", "pre_region"]
    assert (b.problems, b.n_treated, b.n_control) == ((), table.t.sum(), 60 - table.t.sum())
    assert not validation.ok
    assert not home.output.exists()


def test_attributes_must_agree_except_for_experiments(make_home, table):
    entries = [
        "attributes: {reach: 0.4}",
        "attributes: {raech: 1}",
        "attributes: {reach: wide}",
        "randomised: true",
    ]
    config = TOP + "".join(f"  - {{name: c{at}, file: a.csv, {keys}}}\n" for at, keys in enumerate(entries))
    reports = validate_home(make_home(config, {"a.csv": table})).campaigns
    assert 'missing the attribute "reach"' in reports[1].problems[0]
    assert 'has the attribute "raech"' in reports[1].problems[0]
    assert 'a label for the attribute "reach"' in reports[2].problems[0]
    assert reports[0].problems == reports[3].problems == ()


@pytest.mark.parametrize(
    ("keys", "exposed", "message"),
    [
        ("", 1, "at least two of each"),
        (", neighbours: 40", 30, "only 30 controls"),
        (", method: aipw, exact: pre_region", 30, "makes no matches"),
    ],
)
def test_what_the_estimator_would_refuse(make_home, table, keys, exposed, message):
    home = make_home(TOP + f"  - {{file: a.csv{keys}}}", {"a.csv": table.assign(t=table.index < exposed)})
    (problem,) = validate_home(home).problems
    assert message in problem


def test_unused_columns_that_differ_between_the_arms_are_named(make_home):
    rng, t = np.random.default_rng(0), np.arange(4000) % 4 == 0
    frame = (
        pd.DataFrame(rng.normal(size=(4000, 30)))
        .add_prefix("noise_")
        .assign(
            id=range(4000),
            t=t,
            y=rng.normal(t),
            pre_x=rng.normal(t),
            age=rng.normal(t * 0.8),
            slight=rng.normal(t * 0.15),
            tier=np.where(rng.random(4000) < np.where(t, 0.6, 0.3), "gold", "plain"),
            opened=np.where(t, 1.0, np.nan),
            clicks=t * 2,
            constant=0.1,
            unreadable=["01/02/26", "03/04/26"] * 2000,
        )
    )
    validation = validate_home(make_home(TOP + "  - {file: a.csv, exclude: clicks}", {"a.csv": frame}))
    assert validation.ok
    expected = {"opened": 10, "age": 0.8, "tier": 0.3 / np.sqrt((0.24 + 0.21) / 2)}
    assert validation.campaigns[0].unused == pytest.approx(expected, abs=0.1)


def test_unreadable_yaml_is_a_problem_and_no_exception(make_home):
    (problem,) = validate_home(make_home("campaigns: [")).problems
    assert "not valid YAML" in problem


def test_the_starter_works_once_a_file_arrives(make_home, table):
    assert "No file matches" in validate_home(make_home(STARTER)).problems[0]
    frame = table.rename(columns={"id": "customer_id", "t": "exposed", "y": "revenue"}).assign(converted=0)
    assert validate_home(make_home(STARTER, {"campaigns/spring.csv": frame})).ok


def drafted(make_home, frame):
    home = make_home("", {"spring.csv": frame})
    text = draft_from_files([home.root / "spring.csv"], home)
    return text, validate_home(make_home(text))


def test_a_draft_switches_on_only_what_is_named_as_before(make_home, table):
    frame = table.rename(columns={"id": "CustomerID", "y": "Revenue: #1", "pre_spend": "pre_revenue"}).assign(
        t=table.t.map({0: "No mail", 1: "Mail"}), clicks=table.t * 2, age=table.index % 9, pre_and_post=1
    )
    text, validation = drafted(make_home, frame)
    assert validation.problems == ()
    assert validation.campaigns[0].n_treated == table.t.sum()
    assert validation.campaigns[0].columns.groupby("role").column.apply(list).to_dict() == {
        "id": ["CustomerID"],
        "treatment": ["t"],
        "outcome": ["Revenue: #1"],
        "covariate": ["pre_revenue", "pre_member", "pre_region", "pre_joined"],
    }
    assert "# - age" in text
    assert "# - clicks" in text


def test_a_draft_that_had_nothing_to_go_on_does_not_run(make_home, table):
    text, validation = drafted(make_home, table.set_axis(list("abcdefg"), axis=1))
    assert all(f"# - {name} " in text for name in "abcdefg")
    assert "treatment is empty" in validation.problems[0]

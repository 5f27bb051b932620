from rnnm_dagster.inputs.draft import STARTER, draft_config
from rnnm_dagster.inputs.validation import validate_home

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


def test_unreadable_yaml_is_a_problem_and_no_exception(make_home):
    (problem,) = validate_home(make_home("campaigns: [")).problems
    assert "not valid YAML" in problem


def test_the_starter_works_once_a_file_arrives(make_home, table):
    assert "No file matches" in validate_home(make_home(STARTER)).problems[0]
    frame = table.rename(columns={"id": "customer_id", "t": "exposed", "y": "revenue"}).assign(converted=0)
    assert validate_home(make_home(STARTER, {"campaigns/spring.csv": frame})).ok


def drafted(make_home, frame):
    home = make_home("", {"spring.csv": frame})
    text = draft_config(home.root / "spring.csv", home)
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

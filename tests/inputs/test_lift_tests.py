import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.lift_tests import load_lift_tests
from rnnm_dagster.inputs.reading import read_campaign

CONFIG = """
defaults: {treatment: t, outcomes: [converted, revenue, profit], covariates: x, revenue: revenue}
campaigns: [{file: spring.csv}, {file: "007.csv"}]
retired: [winter]
"""
HEADER = "campaign,outcome,effect,se,estimand,exposure_rate\n"


# Of the 2,000 exposed, 6% convert. Their mean revenue is 3,000, and their mean profit is 0.
ROW = np.arange(4000)
CONVERTED = (np.where(ROW < 2000, 6, 4) > ROW % 100).astype(int)
CUSTOMERS = pd.DataFrame(
    {
        "t": ROW < 2000,
        "x": ROW % 7,
        "converted": CONVERTED,
        "revenue": CONVERTED * 50_000,
        "profit": ROW % 2 * 20 - 10,
    }
)


@pytest.fixture
def read(make_home):
    def read(text=None, name="lift_tests.csv", more=""):
        home = make_home(CONFIG + more, {"spring.csv": CUSTOMERS} | ({name: text} if text else {}))
        config = load_config(home)
        campaigns = find_campaigns(home, config)
        summary = read_campaign(campaigns[0]).summary
        return load_lift_tests(home, config, campaigns, {"spring": summary, "007": summary})

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "spring,revenue,1250.5,310,att,0.5\n007,converted,0.012,0.004,itt,0.4\nwinter,x,1,0,att,\n",
        "Lift tests 2026\n\nSE;Campaign;Outcome;Effect;Estimand;Exposure rate\n"
        "310 €; SPRING;Revenue;1.250,50 €;ATT;\n;;;;;\n0,4%;007;converted;1,2%;Itt ;40%\n",
    ],
)
def test_effects_are_on_the_exposed(text, read):
    tests = read(text)
    assert list(zip(tests.campaign, tests.outcome, strict=True)) == [
        ("spring", "revenue"),
        ("007", "converted"),
    ]
    assert list(tests.holdout_att) == pytest.approx([1250.5, 0.03])
    assert list(tests.holdout_se) == pytest.approx([310, 0.01])


def test_other_formats_and_two_files(read, tmp_path):
    row = {"campaign": "spring", "outcome": "revenue", "effect": 1.234, "se": 1.105, "estimand": "att"}
    pd.DataFrame([row]).to_excel(tmp_path / "Lift tests.xlsx", index=False, engine="xlsxwriter")
    assert list(read().holdout_att) == [1.234]
    with pytest.raises(InputError, match="Keep one file"):
        read(HEADER)


def test_none_is_an_empty_frame_with_the_same_columns(read):
    assert read().empty
    assert read(HEADER).empty
    assert read().holdout_se.dtype == float


def test_an_ambiguous_figure_is_settled_in_the_section(read):
    text = HEADER + "spring,revenue,1.234,310,att,\n"
    with pytest.raises(InputError, match="decimal"):
        read(text)
    assert list(read(text, more='lift_tests: {decimal: ","}').holdout_att) == [1234]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("spring,revenue,1,0,att,", '"se" is 0'),
        ("spring,revenue,1,-2,att,", '"se" is -2'),
        ("spring,revenue,1,,att,", '"se" is missing'),
        ("spring,revenue,,1,att,", '"effect" is missing'),
        ("spring,revenue,big,1,att,", '"effect" is "big", not a number'),
        ("spring,revenue,12%,1,att,", "a percentage, but"),
        ("spring,revenue,1,1,,", '"estimand" is missing'),
        ("spring,revenue,1,1,ate,", '"estimand" is "ate"'),
        ("spring,revenue,1,1,itt,", '"exposure_rate" is missing'),
        ("spring,revenue,1,1,itt,40", '"exposure_rate" is 40'),
        ("spring,revenue,1,1,itt,0", '"exposure_rate" is 0'),
        ("sprng,revenue,1,1,att,", 'Did you mean "spring"'),
        (",revenue,1,1,att,", "the campaign or the outcome is missing"),
        ("spring,visits,1,1,att,", "not an outcome"),
        ("Spring,converted,1,1,att,", "already has a test .* on line 2"),
        ("007,converted,60,20,att,", "more than the exposed did in all: their mean is 0.06"),
        ("007,converted,60,200,att,", "more than the exposed did in all"),
        ("007,converted,12%,3%,att,", "`estimand: relative`"),
        ("007,converted,12%,3%,itt,0.4", "`estimand: relative`"),
        ("007,converted,0.085,0.001,att,", "more than the exposed did in all"),
        ("007,converted,-12,5,att,", "would otherwise have averaged 12.1"),
        ("007,converted,-98%,0.1%,relative,", "would otherwise have averaged 3"),
        ("007,revenue,90000,40000,att,", "not a total"),
        ("007,revenue,-900000,40000,att,", "not a total"),
        ("007,profit,6000,2000,att,", "not a total"),
        ("007,revenue,12,0.3,relative,", "is 1200%. Write it with a % sign"),
        ("007,revenue,-100%,3%,relative,", "above -100%"),
        ("007,revenue,12%,3%,relative,0.4", 'takes no "exposure_rate"'),
        ("007,profit,12%,3%,relative,", "above zero"),
    ],
)
def test_a_bad_row_gets_one_message(row, message, read):
    with pytest.raises(InputError, match=rf"^lift_tests\.csv, line 3: .*{message}[^\n]*$"):
        read(f"{HEADER}spring,converted,0.01,0.1,att,\n{row}\n")


def test_the_estimand_has_no_default(read):
    with pytest.raises(InputError, match='no column "estimand"'):
        read("campaign,outcome,effect,se\nspring,revenue,1,1\n")


@pytest.mark.parametrize(
    "row",
    [
        "converted,0.065,0.01,att,",
        "converted,0.006,0.004,itt,0.02",
        "converted,-0.3,0.1,att,",
        "profit,4,1,att,",
        "revenue,250%,90%,relative,",
    ],
)
def test_an_effect_that_chance_or_losses_explain_is_kept(row, read):
    assert len(read(f"{HEADER}spring,{row}\n")) == 1


def test_a_relative_lift_agrees_with_a_simulation(read):
    test = read(HEADER + "spring,revenue,25%,2%,relative,\n").squeeze()
    assert test.holdout_att == pytest.approx(3000 - 3000 / 1.25)
    rng = np.random.default_rng(0)
    means, lifts = rng.binomial(2000, 0.06, 50_000) * 50_000 / 2000, rng.normal(0.25, 0.02, 50_000)
    assert test.holdout_se == pytest.approx(np.std(means - means / (1 + lifts)), rel=0.06)

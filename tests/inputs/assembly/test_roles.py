"""Which columns and rows take part."""

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.errors import InputError


def test_a_pattern_takes_no_column_with_another_role(table, load):
    frame = table.assign(held=0, shop=np.arange(60) // 3, pre_y=table.y[::-1].to_numpy(), clicks=1)
    keys = {"id": "id", "holdout": "held", "cluster": "shop", "placebo": "pre_y", "exclude": "click?"}
    customers = load(frame, covariates="*", segments="pre_region", exact="pre_member", **keys).customers
    assert list(customers.covariates) == ["pre_spend", "pre_member", "pre_region", "pre_joined"]
    assert list(customers.placebo.pre_y) == list(frame.pre_y)
    assert customers.labels.cluster.nunique() == 20
    assert list(customers.exact.pre_member) == list(frame.pre_member.astype(str))


def test_awkward_names_stay_text(table, load):
    names = {"t": "a/b 'test'", "y": 'y"; DROP TABLE x; --', "pre_spend": "dépense [€]*"}
    loaded = load(
        table.rename(columns=names), treatment=names["t"], outcomes=names["y"], covariates="dépense [€]*"
    )
    assert list(loaded.columns.column) == list(names.values())


def test_customers_with_no_segment_are_a_segment(load):
    customers = load("t,y,pre_a,s\n0,1,1,a\n1,2,2,\n", segments="s").customers
    assert list(customers.segments.s) == ["a", "(missing)"]


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"covariates": "pre_spent"}, 'no column "pre_spent".*Did you mean "pre_spend"'),
        ({}, {"covariates": ["pre_*", "old_*"]}, r'"old_\*" matches no column'),
        ({}, {"covariates": "y*"}, "only columns that have another role"),
        ({}, {"covariates": "Y"}, "both outcome and covariate"),
        ({}, {"covariates": "t"}, "both treatment and covariate"),
        ({}, {"segments": "y"}, "both outcome and segment"),
        ({}, {"holdout": "held"}, 'no column "held"'),
        ({}, {"outcomes": "pre_region"}, 'line 2: "pre_region" is ".*", not a number'),
        ({}, {"outcomes": "pre_spend"}, 'line 2: "pre_spend" has no value'),
        ({}, {"cluster": "pre_spend"}, 'line 2: "pre_spend" has no value'),
        ({}, {"treatment": "id"}, "too many for groups"),
        ({}, {"treatment": "pre_region"}, "set `treated` and `control`"),
        ({}, {"treatment": "pre_region", "treated": "North"}, "Set `control`"),
        ({}, {"treatment": "pre_region", "treated": "Nort"}, 'never "Nort".*Did you mean "North"'),
        ({}, {"treated": "1", "control": "yes"}, "both `treated` and `control`"),
        ({"t": 0}, {}, "no customer as treated"),
        ({"t": 1}, {}, "no customer as a control"),
        ({"t": lambda f: f.t.mask(f.index == 4)}, {}, 'line 6: "t" has no value'),
        ({"t": lambda f: f.t.mask(f.index == 4, 2)}, {}, 'line 6: "t" is "2"'),
        ({"pre_sent": lambda f: 1 - f.t}, {}, "repeats the treatment"),
        ({"pre_sent": lambda f: f.t.map({0: "post", 1: "mail"})}, {}, "repeats the treatment"),
        ({"pre_total": lambda f: f.y}, {}, 'repeats the outcome "y"'),
    ],
)
def test_one_clear_message(change, keys, message, table, load):
    with pytest.raises(InputError, match=message) as caught:
        load(table.assign(**change), **keys)
    assert len(str(caught.value).splitlines()) == 1


def test_a_duplicate_id_is_placed_and_not_quoted(table, load):
    table.loc[[3, 9], "id"] = "ann@example.com"
    with pytest.raises(InputError, match='line 11: "id" repeats the id on line 5') as caught:
        load(table, id="id")
    assert "ann@" not in str(caught.value)


def test_identical_rows_are_different_customers_without_an_id(table, load):
    assert len(load(pd.concat([table, table])).customers) == 120


def test_other_arms_are_left_out_and_counted(load):
    loaded = load("t,y,pre_a\nMail,1,1\nF,,x\nn,3,3\n mail ,4,4\nT,5,5\n", treated="MAIL", control="N")
    assert list(loaded.customers.outcomes.y) == [1, 3, 4]
    assert list(loaded.customers.treated) == [True, False, True]
    assert loaded.customers.left_out == 2
    assert loaded.notes == ('Left out 2 rows of other arms: "F", "T".',)


def test_lines_are_the_files_own_after_rows_are_left_out(load):
    with pytest.raises(InputError, match="line 4"):
        load("t,y,pre_a\nc,1,1\na,2,2\nb,x,3\n", treated="a", control="b")


@pytest.mark.parametrize("keys", [{"treated": "No"}, {"control": "1"}, {"treated": "0.0", "control": "true"}])
def test_the_treated_can_be_the_zeros(keys, table, load):
    assert list(load(table, **keys).customers.treated) == list(table.t == 0)


def test_holdout_and_ghosts(load):
    text = "t,y,pre_a,h,g\n1,1,1,no,1\n0,2,2,no,\n0,3,3,yes,1\n0,4,4,yes,0\n"
    customers = load(text, holdout="h", ghost="g").customers
    assert list(customers.holdout) == [False, False, True, True]
    assert list(customers.ghost) == [False, False, True, False]
    assert not customers.randomised
    with pytest.raises(InputError, match='line 5: "g" has no value'):
        load(text.replace("yes,0", "yes,"), holdout="h", ghost="g")


def test_one_column_can_hold_the_arms_and_the_holdout(load):
    text = "t,y,pre_a\nsaw,1,1\nmissed,2,2\nwithheld,3,3\n"
    customers = load(text, treated="saw", holdout="t", holdout_label="Withheld").customers
    assert (list(customers.holdout), customers.left_out) == ([False, False, True], 0)
    with pytest.raises(InputError, match='Did you mean "withheld"'):
        load(text, treated="saw", control="missed", holdout="t", holdout_label="witheld")


def test_an_audience_all_exposed_but_for_its_holdout_is_an_experiment(load):
    text = "t,y,pre_a,h\n1,1,1,0\n1,2,2,0\n0,3,3,1\n"
    customers = load(text, holdout="h").customers
    assert (customers.randomised, customers.holdout, list(customers.treated)) == (
        True,
        None,
        [True, True, False],
    )
    leaky = load(text + "1,4,4,1\n", holdout="h").customers
    assert list(leaky.control_arm) == [False, False, True, True]

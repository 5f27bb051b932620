from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.loading import customers_from_frame


def read(frame, **keys):
    return customers_from_frame(
        frame, **{"treatment": "t", "outcomes": ["y"], "covariates": ["pre_*"]} | keys
    )


FRAMES = {
    "plain": lambda f: f,
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype(object),
    "text": lambda f: f.astype(str),
    "decimals": lambda f: f.assign(y=[Decimal(str(value)) for value in f.y]),
    "mixed objects": lambda f: f.assign(y=pd.Series([str(f.y[0]), *f.y[1:]], dtype=object)),
    "categorical": lambda f: f.astype({"t": "category", "pre_region": "category", "id": "category"}),
    "unused categories": lambda f: f.astype(
        {"pre_region": pd.CategoricalDtype([*set(f.pre_region), "Mars"])}
    ),
    "booleans": lambda f: f.astype({"t": "boolean", "pre_member": bool}),
    "sparse": lambda f: f.astype({"pre_member": pd.SparseDtype(int, 0)}),
    "dates": lambda f: f.assign(pre_joined=f.pre_joined.dt.date),
    "time zone": lambda f: f.assign(
        pre_joined=f.pre_joined.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "repeated index": lambda f: f.set_axis([7] * len(f)),
    "reversed index": lambda f: f.set_axis(f.index[::-1]),
    "two-level index": lambda f: f.set_index(["t", "id"], drop=False),
}


@pytest.mark.parametrize("form", FRAMES)
def test_any_dtypes_and_index(form, table, assert_is_table):
    frame = FRAMES[form](table)
    before = frame.copy()
    customers = read(frame, id="id")
    assert_is_table(customers)
    assert customers.covariates.index.equals(pd.RangeIndex(60))
    assert customers.outcomes.y.dtype == np.float64
    pd.testing.assert_frame_equal(frame, before)


def test_numbers_are_not_copied(table):
    assert np.shares_memory(read(table).covariates.pre_spend.to_numpy(), table.pre_spend.to_numpy())


def test_numbered_columns_and_typed_labels():
    frame = pd.DataFrame([[2, 1.0, 5.0], [3, 2.0, 6.0], [4, 3.0, 7.0]])
    customers = read(
        frame, treatment=0, treated=3.0, control=np.int64(2), outcomes=1, covariates=frame.columns[2:]
    )
    assert (list(customers.treated), customers.left_out) == ([False, True], 1)


def test_a_categorical_of_numbers_stays_one(table):
    assert read(table.astype({"pre_member": "category"})).covariates.pre_member.dtype == "category"


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"y": lambda f: f.y.mask(f.index == 3)}, {}, 'position 3: "y" has no value'),
        ({"y": lambda f: f.pre_joined}, {}, "holds dates"),
        ({"y": None}, {}, "has no value"),
        ({"t": pd.array([None] * 60, "boolean")}, {}, "has no value"),
        ({"pre_a": np.inf}, {}, "infinite"),
        ({"pre_a": [[1, 2]] * 60}, {}, "lists or records"),
        ({}, {"covariates": []}, "one covariate"),
        ({}, {"holdout": "h"}, 'no column "h"'),
        ({}, {"decimals": ","}, 'Did you mean "decimal"'),
    ],
)
def test_bad_frames(change, keys, message, table):
    with pytest.raises(InputError, match=message):
        read(table.assign(**change), **keys)

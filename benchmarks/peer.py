"""The peer: DoubleML's interactive regression model with the ATTE score, on LightGBM."""

import warnings

import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from lightgbm import LGBMClassifier, LGBMRegressor


def double_ml(
    frame: pd.DataFrame, treatment: str, outcome: str, covariates: list[str], threads: int
) -> tuple:
    """The ATT and its standard error, with 5 folds and 100 trees of 15 leaves at rate 0.05."""
    trees = {"n_estimators": 100, "learning_rate": 0.05, "num_leaves": 15, "n_jobs": threads, "verbose": -1}
    x = pd.get_dummies(frame[covariates]).apply(lambda c: c.astype("int64") if c.dtype.kind == "M" else c)
    y = frame[outcome].to_numpy(float)
    data = DoubleMLData.from_arrays(
        x.to_numpy(float), y, frame[treatment].to_numpy(), force_all_x_finite="allow-nan"
    )
    outcome_model = LGBMClassifier if set(y) == {0, 1} else LGBMRegressor
    with warnings.catch_warnings(action="ignore"):
        model = DoubleMLIRM(
            data, outcome_model(**trees), LGBMClassifier(**trees), score="ATTE", n_folds=5
        ).fit()
    return float(model.coef[0]), float(model.se[0])

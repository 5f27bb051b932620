"""The peers: DoubleML's interactive regression model on LightGBM, grf's causal forest, and BART."""

import subprocess
import tempfile
import warnings
from pathlib import Path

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


def forests(frames: list[pd.DataFrame], rscript: str) -> pd.DataFrame:
    """The ATT of each frame by `grf` and `bart`. Their settings are in forests.R."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.csv") for number in range(len(frames))]
        for frame, file in zip(frames, files, strict=True):
            pd.get_dummies(frame.iloc[:, :-2], dtype=int).join(frame.iloc[:, -2:]).to_csv(file, index=False)
        printed = subprocess.check_output([rscript, Path(__file__).with_name("forests.R"), *files], text=True)
    return pd.DataFrame([line.split() for line in printed.splitlines()], columns=["grf", "bart"]).astype(
        float
    )

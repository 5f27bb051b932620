"""The frame of campaign summaries: its columns, their validation, and the part that each row plays."""

import pandas as pd

from rnnm_dagster.calibration.frames import numbers, refuse
from rnnm_dagster.errors import InputError
from rnnm_dagster.terms import KEY

REQUIRED = ("campaign", "obs_att", "obs_se")
NUMBERS = (
    *("obs_att", "obs_se", "treated_mean", "holdout_att", "holdout_se", "holdout_cov"),
    *("naive_att", "control_mean", "n_treated", "n_control", "outcome_sd"),
    *("n_holdout", "n_dropped", "holdout_of_audience", "largest_holdout_share"),
)
REASONS = ("withheld", "holdout_fault", "holdout_mismatch")


def read_campaigns(campaigns: pd.DataFrame) -> pd.DataFrame:
    """The known columns, typed and checked, in the given order and indexed by position.

    Three flags are added. `modelled`: the observational estimate goes through the bias model.
    `tested`: a sound experiment measures the lift. `trains`: both, and they measure the same thing.
    """
    rows = _typed(campaigns)
    experiment = rows["randomised"] & rows["holdout_att"].isna() & rows["withheld"].isna()
    rows.loc[experiment, ["holdout_att", "holdout_se"]] = rows.loc[
        experiment, ["obs_att", "obs_se"]
    ].to_numpy()
    sound = rows["holdout_fault"].isna()
    rows["modelled"] = ~rows["randomised"] & rows["withheld"].isna()
    rows["tested"] = sound & rows["holdout_att"].notna()
    rows["trains"] = rows["modelled"] & rows["tested"] & rows["holdout_mismatch"].isna()

    observed = rows["modelled"] | (experiment & sound)
    refuse(rows, observed & rows["obs_att"].isna(), "obs_att is missing. Give it, or a reason in withheld.")
    _positive(rows, observed, "obs_se")
    _positive(rows, rows["tested"], "holdout_se")
    refuse(
        rows,
        sound & rows["holdout_att"].isna() & rows["holdout_se"].notna(),
        "holdout_se is given but holdout_att is missing. Give both, or neither.",
    )
    rows["holdout_cov"] = rows["holdout_cov"].fillna(0.0)
    refuse(
        rows,
        rows["trains"] & (rows["holdout_cov"].abs() > rows["obs_se"] * rows["holdout_se"] * (1 + 1e-9)),
        "holdout_cov is larger than obs_se × holdout_se. Give the covariance, not the correlation.",
    )
    return rows


def _typed(campaigns: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(campaigns, pd.DataFrame):
        raise InputError(f"campaigns must be a pandas DataFrame, not {type(campaigns).__name__}.")
    if campaigns.columns.has_duplicates:
        twice = campaigns.columns[campaigns.columns.duplicated()][0]
        raise InputError(f'campaigns has two columns named "{twice}". Keep one.')
    for column in REQUIRED:
        if column not in campaigns:
            raise InputError(f'campaigns has no column "{column}". It needs {", ".join(REQUIRED)}.')
    given = campaigns.reset_index(drop=True)
    if "outcome" not in given:
        given = given.assign(outcome="")
    for column in KEY:
        if given[column].isna().any():
            raise InputError(f"campaigns, row {given[column].isna().argmax() + 1}: the {column} has no name.")
    rows = given[KEY].copy()
    refuse(rows, rows.astype(str).duplicated(), "it is a duplicate. Keep one row per campaign and outcome.")
    for column in NUMBERS:
        rows[column] = numbers(given, column)
    for column in REASONS:
        reasons = given.get(column, [None] * len(given))
        rows[column] = pd.Series([_reason(reason) for reason in reasons], dtype=object)
    optional = given.reindex(columns=["date", "triggered"])
    rows["date"] = pd.to_datetime(
        optional["date"].astype(str), errors="coerce", format="ISO8601", utc=True
    ).dt.tz_localize(None)
    rows["triggered"] = optional["triggered"].where(optional["triggered"].isin([True, False]))
    randomised = given.get("randomised", pd.Series(False, index=given.index))
    refuse(rows, randomised.notna() & ~randomised.isin([True, False]), "randomised must be True or False.")
    rows["randomised"] = randomised.isin([True])
    return rows


def _reason(value: object) -> str | None:
    if pd.isna(value) or not value:
        return None
    return value if isinstance(value, str) else "No reason was given."


def _positive(rows: pd.DataFrame, needed: pd.Series, column: str) -> None:
    wrong = needed & ~(rows[column] > 0)
    if wrong.any():
        value = rows.loc[wrong, column].iloc[0]
        shown = "missing" if pd.isna(value) else f"{value:g}"
        refuse(rows, wrong, f"{column} is {shown}, but a standard error must be above zero.")

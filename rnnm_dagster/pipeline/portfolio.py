"""Work on all campaigns at once: tables in, a function of `calibration`, tables out.

The statistics are imported only once there is work to do.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from rnnm_dagster.checks import Check
from rnnm_dagster.config.settings import Settings
from rnnm_dagster.messages import listing
from rnnm_dagster.pipeline.workers import Call
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.cache import Rows
from rnnm_dagster.warehouse.tables import calibration, decisions

if TYPE_CHECKING:
    from rnnm_dagster.calibration.portfolio import Portfolio
    from rnnm_dagster.calibration.posterior import Posterior

MONEY_KEYS = ["campaign", "cost", "conversion", "revenue", "margin", "value_per_conversion"]
_COLUMNS = [
    *("campaign", "outcome", "obs_att", "obs_se", "naive_att", "withheld", "n_treated", "n_control"),
    *("holdout_att", "holdout_se", "holdout_cov", "holdout_fault", "holdout_mismatch"),
    *("treated_mean", "randomised", "outcome_sd", "attributes", "control_mean", "triggered", "date"),
]


class Model(NamedTuple):
    portfolio: "Portfolio"
    seed: int
    unusable_attributes: list[str]


def model_inputs(
    matched: pd.DataFrame,
    holdouts: pd.DataFrame,
    counts: pd.DataFrame,
    campaigns: pd.DataFrame,
    logged: pd.DataFrame,
    later_sends: pd.DataFrame,
    correlations: pd.DataFrame,
    *,
    settings: Settings,
    control_group: Mapping[str, Any] | None = None,
) -> str:
    """As JSON, the frame that `correct_bias` takes and its settings. Costs are not among them."""
    rows = (
        matched.rename(columns={"att": "obs_att", "se": "obs_se"})
        .merge(counts, on=KEY, suffixes=("", "_all"))
        .merge(holdouts, on=KEY, how="left")
        .merge(campaigns[["campaign", "attributes", "date"]], on="campaign")
    )
    # Where a sound experiment stands alone, the lift describes its exposed customers, matched or not.
    tested = rows["holdout_att"].notna() & rows["holdout_fault"].isna()
    rows["n_treated"] = rows["n_treated"].mask(tested, rows["n_exposed"].fillna(rows["n_treated_all"]))
    rows["treated_mean"] = rows["treated_mean"].mask(
        tested, rows["exposed_mean"].fillna(rows["treated_mean_all"])
    )
    # The bias model takes all campaigns at once, so none may reach it with figures that it would refuse.
    certain = pd.Series("The outcome leaves no error to measure.", rows.index).mask(rows["obs_se"] > 0)
    rows["withheld"] = rows["matched_fault"].fillna(rows["withheld"]).fillna(certain)
    rows = _with_logged(rows, logged)
    if len(later_sends):
        from rnnm_dagster.calibration.later_sends import net_of_later_sends

        rows = net_of_later_sends(rows, later_sends)
    largest = rows["obs_se"] * rows["holdout_se"]
    rows["holdout_cov"] = rows["holdout_cov"].clip(-largest, largest)
    chosen = settings.model_dump(include={"scale", "priors", "seed"}, exclude_none=True)
    chosen["control_group"] = (control_group or {}).get("outcomes", {})
    chosen["control_group_problem"] = (control_group or {}).get("problem")
    columns = rows[_COLUMNS].to_dict("list")
    for name, outcomes, reason in logged.dropna(subset="reason")[
        ["campaign", "outcomes", "reason"]
    ].to_numpy():
        for outcome in json.loads(outcomes):
            row = {"campaign": name, "outcome": outcome, "withheld": reason, "attributes": "{}"}
            for column in _COLUMNS:
                columns[column].append(row.get(column))
    return json.dumps(chosen | {"rows": columns, "correlations": correlations.to_dict("list")})


def _with_logged(rows: pd.DataFrame, logged: pd.DataFrame) -> pd.DataFrame:
    """A log campaign's controls are sampled to resemble it, so all customers' mean stands in for theirs."""
    own = logged.dropna(subset="usual").set_index("campaign")
    usual = {
        (name, outcome): mean
        for name, text in own["usual"].items()
        for outcome, mean in json.loads(text).items()
    }
    middle = own["first_sent_at"] + (own["last_sent_at"] - own["first_sent_at"]) / 2
    days = {name: f"{at:%Y-%m-%d}" for name, at in middle.items()}
    return rows.assign(
        control_mean=[usual.get(key) for key in rows[KEY].itertuples(index=False, name=None)],
        triggered=rows["campaign"].map(own["triggered"].to_dict()),
        date=[days.get(name, date) for name, date in rows[["campaign", "date"]].to_numpy()],
    )


def provisional(logged: pd.DataFrame) -> dict[str, str]:
    """By campaign, what its lift is still waiting for."""
    return {
        row[
            "campaign"
        ]: f"Provisional: {row['n_pending']:,} of its {row['n_sends']:,} sends have windows that are "
        f"open until the logs reach {row['final_at']:%Y-%m-%d}."
        for row in logged[logged["maturity"] == "provisional"].to_dict("records")
    }


def economics(campaigns: pd.DataFrame, logged: pd.DataFrame) -> pd.DataFrame:
    """The sends that could be measured bear their own share of the cost."""
    own = logged.set_index("campaign").reindex(campaigns["campaign"])
    share = (
        (own["n_measured"] / own["n_sends"]).where(own["reason"].isna()).astype(float).fillna(1).to_numpy()
    )
    waiting = (own["maturity"] == "provisional").to_numpy()
    return campaigns[MONEY_KEYS].assign(cost=campaigns["cost"] * share, provisional=waiting)


@lru_cache(maxsize=1)
def _model(inputs: str) -> Model:
    from rnnm_dagster.calibration.portfolio import prepare_portfolio
    from rnnm_dagster.calibration.programme import control_group_contrasts

    given = json.loads(inputs)
    rows = pd.DataFrame(given["rows"])
    values = [json.loads(text) for text in rows["attributes"]]
    # A stale campaign may lack an attribute that the others have since gained, and must not stop them.
    modelled = [
        own for own, randomised in zip(values, rows["randomised"], strict=True) if randomised is False
    ]
    names = sorted({name for own in modelled for name in own})
    unusable = [name for name in names if len({type(own.get(name)) for own in modelled}) > 1]
    attributes = pd.DataFrame(values, columns=[name for name in names if name not in unusable])
    # An attribute may be called anything, even "outcome". A final space sets it apart.
    attributes = attributes.rename(columns=lambda name: f"{name} " if name in rows else name)
    portfolio = prepare_portfolio(
        rows.join(attributes),
        attributes=list(attributes),
        scale=given["scale"],
        priors=given["priors"],
        correlations=pd.DataFrame(given["correlations"]),
        contrasts=partial(control_group_contrasts, given.get("control_group", {})),
    )
    return Model(portfolio, given["seed"], unusable)


def split(inputs: str, *tables: pd.DataFrame) -> pd.DataFrame:
    from rnnm_dagster.pipeline import segments

    return segments.correct(_model(inputs), *tables)


def all_marketing(inputs: str, draws: pd.DataFrame) -> pd.DataFrame:
    if not (measured := json.loads(inputs).get("control_group")):
        return pd.DataFrame()
    from rnnm_dagster.calibration.programme import programme_table

    model = _model(inputs)
    return programme_table(measured, model.portfolio, draws, model.seed)


def compare(inputs: str) -> pd.DataFrame:
    from rnnm_dagster.calibration.discrepancy import discrepancy_table

    return discrepancy_table(_model(inputs).portfolio)


def _fit_outcome(inputs: str, number: int, files: ArtifactStore) -> "Posterior":
    from rnnm_dagster.calibration.posterior import fit_outcome

    model = _model(inputs)
    return fit_outcome(model.portfolio.trained[number], model.seed)


def fit(share_out: Callable[[list[Call]], list["Posterior"]], inputs: str) -> Rows:
    from rnnm_dagster.calibration.posterior import EFFECT, combine

    outcomes = range(len(_model(inputs).portfolio.trained))
    posterior = combine(share_out([partial(_fit_outcome, inputs, number) for number in outcomes]))
    names = posterior.draws["parameter"]
    effects = names.isin([name for name in names.unique() if name.startswith(EFFECT)])
    return {
        calibration.BIAS_POSTERIOR: posterior.draws[~effects],
        calibration.EFFECT_DRAWS: posterior.draws[effects],
        calibration.BIAS_PARAMETERS: posterior.parameters,
        calibration.BIAS_DIAGNOSTICS: posterior.diagnostics,
    }


def validate(inputs: str, diagnostics: pd.DataFrame) -> Rows:
    from rnnm_dagster.calibration.frames import stack
    from rnnm_dagster.calibration.validation import convergence_checks, validate_correction

    portfolio, _, unusable = _model(inputs)
    validation = validate_correction(portfolio)
    verdict = f"The model does without {listing(unusable)}, which a stale campaign lacks or has otherwise."
    unused = asdict(Check("attributes", False, len(unusable), verdict))
    checks = [
        convergence_checks(diagnostics),
        validation.checks,
        pd.DataFrame([unused | {"outcome": outcome.name} for outcome in portfolio.trained if unusable]),
    ]
    return {
        calibration.MODEL_CHECKS: stack(checks, calibration.MODEL_CHECKS.names),
        calibration.LEAVE_ONE_OUT: validation.leave_one_out,
        calibration.CORRECTION_ACCURACY: validation.accuracy,
        calibration.PRIOR_PREDICTIVE: validation.prior_predictive,
        calibration.PRIOR_SENSITIVITY: validation.sensitivity,
    }


def correct(
    inputs: str, draws: pd.DataFrame, stale: pd.DataFrame, kept: pd.DataFrame, waiting: Mapping[str, str]
) -> pd.DataFrame:
    from rnnm_dagster.calibration.lift import corrected_lift

    lift = corrected_lift(_model(inputs).portfolio, draws)
    if problem := json.loads(inputs).get("control_group_problem"):
        lift.loc[lift["evidence"] == "uncalibrated", "reason"] += (
            f" The global control group is not used. {problem}"
        )
    reasons = (
        filter(None, [why, waiting.get(name)]) for name, why in lift[["campaign", "reason"]].to_numpy()
    )
    lift = lift.assign(
        provisional=lift["campaign"].isin(waiting), reason=[" ".join(own) or None for own in reasons]
    )
    lift = _with_kept(lift, kept)
    dates = dict(stale[["campaign", "last_good_at"]].to_numpy())
    return lift.assign(
        stale=lift["campaign"].isin(dates), last_good_at=[dates.get(name) for name in lift["campaign"]]
    )


def value(
    inputs: str,
    draws: pd.DataFrame,
    published: pd.DataFrame,
    terms: pd.DataFrame,
    overlaps: pd.DataFrame,
    groups: pd.DataFrame,
    kept_money: pd.DataFrame,
    kept_increments: pd.DataFrame,
) -> Rows:
    from rnnm_dagster.calibration.audiences import known_overlap
    from rnnm_dagster.calibration.money import value_campaigns

    model = _model(inputs)
    stale = terms["campaign"].isin(published.loc[published["stale"], "campaign"])
    money = value_campaigns(
        model.portfolio,
        draws,
        terms.assign(stale=stale),
        overlap=known_overlap(overlaps, len(terms)),
        groups=groups,
        seed=model.seed,
    )
    # What a stale campaign caused stays as it was published. What that is worth is no longer known.
    caused = kept_money.drop(columns=decisions.CAMPAIGN_MONEY.money)
    caused = caused.assign(no_verdict="stale", left_out="stale")
    return {
        decisions.CAMPAIGN_MONEY: _with_kept(money.campaigns, caused),
        decisions.INCREMENTS: _with_kept(money.increments, kept_increments),
        decisions.PORTFOLIO_TOTALS: money.totals,
        decisions.GROUP_TOTALS: money.group_totals,
    }


def prepared(inputs: str) -> "Portfolio":
    return _model(inputs).portfolio


def _with_kept(fresh: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """The fresh rows, except that a failed campaign's last good ones stay exactly as they were."""
    rows = [*fresh[~fresh["campaign"].isin(kept["campaign"])].to_dict("records"), *kept.to_dict("records")]
    return pd.DataFrame(rows, columns=fresh.columns)

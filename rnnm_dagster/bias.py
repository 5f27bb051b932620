"""`correct_bias`, for campaigns in whatever form the user has them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rnnm_dagster.calibration.correction import Correction, correct_summaries
from rnnm_dagster.calibration.frames import refuse
from rnnm_dagster.config.definition import DateOrder, Mark, Spelling
from rnnm_dagster.config.schema import validated
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.campaign_summaries import is_export, read_summaries
from rnnm_dagster.inputs.loading import Frame, is_frame
from rnnm_dagster.matching.result import Estimate, Estimates
from rnnm_dagster.messages import showing_values

Result = Estimate | Estimates


@showing_values()
def correct_bias(
    campaigns: Frame | str | PathLike[str] | Result | Sequence[Result] | Mapping[str, Result],
    *,
    attributes: Sequence[str] | None = None,
    scale: str = "relative",
    priors: Mapping[str, float] | None = None,
    seed: int = 0,
    decimal: Mark | None = None,
    date_order: DateOrder | None = None,
) -> Correction:
    """Learn the bias of observational estimates from the campaigns that have a holdout, and correct them all.

    campaigns is any of:
        the results of `estimate`, in a list or in a mapping by campaign name;
        the lifts that a home exported, as a path or a frame;
        summaries of your own, as a path or a frame.
    Summaries have a row per campaign (and per `outcome`, if they have that column):
        campaign, obs_att, obs_se, treated_mean (which the additive scale can do without);
        holdout_att, holdout_se: empty without a holdout; holdout_cov: their covariance with obs_att.
    and optionally:
        randomised: True for an experiment, whose lift is holdout_att if given and obs_att if not;
        withheld: why the observational estimate is not to be used;
        holdout_fault: why the holdout, or the randomisation, is not to be used at all;
        holdout_mismatch: why a sound holdout measures something else than obs_att, and so must not train;
        n_treated, n_control, outcome_sd: for `.money()` and `.plan()`;
        n_holdout (customers of a holdout that is not used), n_dropped (exposed with no match),
            holdout_of_audience (it is drawn from the exposed alone), largest_holdout_share: for `.plan()`;
        naive_att or control_mean (of all controls), triggered, date: the bias learns from these.
    attributes: numbers or categories on which the bias may depend. Unless set, all that the campaigns were
        given in `estimate` or in campaigns.yaml. In a frame or a file, any column can be named.
    scale: `relative` (to the matched baseline), `additive` or `log`.
    priors: any of mean_sd, attribute_sd and spread_sd; in the outcome's unit on the additive scale.
        With any of them the effects are not pooled, and the bias depends on `attributes` alone.
    decimal, date_order: how a file is written, where it could be read in two ways.
    """
    settings: dict[str, Any] = {"scale": scale, "priors": priors, "seed": seed}
    names = None if attributes is None else [attributes] if isinstance(attributes, str) else list(attributes)
    if isinstance(campaigns, pd.DataFrame) and not is_export(campaigns.columns):
        return correct_summaries(campaigns, attributes=names or (), **settings)
    if isinstance(campaigns, str | PathLike) or is_frame(campaigns):
        spelling = validated(Spelling, {"decimal": decimal, "date_order": date_order})
        source = Path(campaigns).expanduser() if isinstance(campaigns, str | PathLike) else campaigns
        rows, names = _with_attributes(read_summaries(source, names or (), spelling), names)
        return correct_summaries(rows, attributes=names, **settings)
    if not isinstance(campaigns, Estimate | Sequence | Mapping):
        raise InputError(
            f"campaigns must be a DataFrame, a path or results of estimate(), not {type(campaigns).__name__}."
        )
    from rnnm_dagster.estimated import gather

    found = gather(campaigns)
    rows, names = _with_attributes(found.rows, names)
    correction = correct_summaries(rows, attributes=names, correlations=found.correlations, **settings)
    return replace(correction, economics=found.economics, overlap=found.overlap)


def _with_attributes(rows: pd.DataFrame, names: list[str] | None) -> tuple[pd.DataFrame, list[str]]:
    """Gives a column to each attribute in the JSON of `attributes`. Returns the names of those to use."""
    if "attributes" not in rows:
        return rows, names or []
    values = [_parsed(text) for text in rows["attributes"]]
    refuse(
        rows,
        pd.Series([not isinstance(own, dict) for own in values], rows.index),
        'attributes must look like {"channel": "email"}. Correct it, or export the lifts again.',
    )
    own = pd.DataFrame(values, index=rows.index).sort_index(axis="columns")
    # An attribute may be called anything, even "outcome". A final space sets it apart.
    renamed = {name: f"{name} " if name in rows else name for name in own}
    chosen = [renamed.get(name, name) for name in (own if names is None else names)]
    return rows.join(own.rename(columns=renamed)), chosen


def _parsed(text: str | None) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else {}
    except ValueError:
        return None

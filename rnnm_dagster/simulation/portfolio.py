"""A whole home of simulated campaigns, whose hidden bias depends on their attributes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.simulation.campaign import OUTCOMES, simulate_campaign

_THEMES = (
    "spring", "basket", "brand", "lookalike", "summer", "loyalty",
    "clearance", "autumn", "new_range", "bundles", "gifts", "winter",
)  # fmt: skip
# Display advertising follows people who are already shopping more closely than e-mail does.
_CHANNEL_CONFOUNDING = {"email": 0.5, "display": 0.7}
MARGIN = 0.4
_HEADER = "# SIMULATED DATA: no real customer or campaign is described here.\n"


def write_portfolio(
    folder: str | Path,
    *,
    campaigns: int = 12,
    holdouts: int = 5,
    customers: int = 30_000,
    seed: int = 0,
    confounding: float = 1.0,
    channels: Sequence[str] = tuple(_CHANNEL_CONFOUNDING),
    settings: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    subfolder: str = "campaigns",
    progress: Callable[[int, int], None] | None = None,
    **scenario: Any,
) -> pd.DataFrame:
    """Write campaigns.yaml into `folder` and a Parquet file per campaign into its `subfolder`.

    The first `holdouts` campaigns have a holdout, some with ghost ads. `confounding` scales the hidden
    confounding, `settings` and `defaults` go into campaigns.yaml, and other keywords fix a field of
    `Scenario` for every campaign. Campaigns take the `channels` (email, display) in turn, and
    none of them depends on how many follow it.

    Returns the truth by campaign and outcome: att, population_att, baseline, hidden and has_holdout.
    """
    if not 0 <= holdouts <= campaigns:
        raise InputError(f"holdouts is {holdouts}, but must be between 0 and campaigns ({campaigns}).")
    home = Home(Path(folder))
    (home.root / subfolder).mkdir(parents=True, exist_ok=True)
    entries, truth = [], []
    for number in range(campaigns):
        rng = np.random.default_rng([seed, number])
        channel = channels[number % len(channels)]
        # Steps of the golden ratio spread any first few campaigns, and so the holdouts, over the whole range.
        breadth = round(0.15 + 0.55 * (number * 0.618034 % 1), 2)
        attributes = {"channel": channel, "breadth": breadth} if len(channels) > 1 else {"breadth": breadth}
        plan = _scenario(channel, breadth, confounding, rng) | {
            "holdout_share": 0.2,
            "ghost": number % 3 != 2,
        }
        plan |= scenario
        if number >= holdouts:
            plan["holdout_share"] = 0.0
        campaign = simulate_campaign(customers=customers, seed=int(rng.integers(2**63)), **plan)

        # A tenth of each audience is also in the next.
        campaign.frame["customer_id"] += number * (customers - customers // 10)

        name = _name(number)
        entry: dict[str, Any] = {"name": name, "file": f"{subfolder}/{name}.parquet"}
        campaign.frame.to_parquet(home.root / entry["file"], index=False)
        if "holdout" in campaign.frame:
            entry |= {"holdout": "holdout", "holdout_share": plan["holdout_share"]}
        if "would_be_exposed" in campaign.frame:
            entry["ghost"] = "would_be_exposed"
        # Priced apart from the lift, so that some campaigns pay and some do not.
        usual_profit = MARGIN * campaign.baseline["revenue"] * campaign.frame["exposed"].sum()
        entries.append(
            entry | {"cost": round(usual_profit * rng.uniform(0.1, 0.4)), "attributes": attributes}
        )
        truth += [
            {
                "campaign": name,
                "outcome": outcome,
                "att": campaign.att[outcome],
                "population_att": campaign.population_att[outcome],
                "baseline": campaign.baseline[outcome],
                "hidden": plan["hidden"],
                "has_holdout": "holdout" in entry,
            }
            for outcome in OUTCOMES
        ]
        if progress:
            progress(number + 1, campaigns)

    defaults = {
        "id": "customer_id",
        "treatment": "exposed",
        "outcomes": list(OUTCOMES),
        "covariates": ["pre_*"],
        "conversion": "converted",
        "revenue": "revenue",
        "margin": MARGIN,
        **(defaults or {}),
    }
    write_config(home, settings or {}, defaults=defaults, campaigns=entries)
    return pd.DataFrame(truth)


def write_config(home: Home, settings: Mapping[str, Any], **sections: Any) -> None:
    """A campaigns.yaml that says that its data are simulated."""
    config = {"settings": {"simulated": True, "currency": "$", **settings}, **sections}
    text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None)
    home.config.write_text(_HEADER + text, encoding="utf-8")


def _name(number: int) -> str:
    lap, theme = divmod(number, len(_THEMES))
    return f"sim_{_THEMES[theme]}" + (f"_{lap + 1}" if lap else "")


def _scenario(channel: str, breadth: float, confounding: float, rng: np.random.Generator) -> dict[str, Any]:
    """Breadth is the share of the audience exposed; a narrow campaign picks out more hidden intent."""
    hidden = _CHANNEL_CONFOUNDING[channel] + 0.8 * (0.4 - breadth)
    return {
        "exposure_rate": breadth,
        "hidden": confounding * (hidden + rng.normal(0, 0.06)),
        "targeting": rng.uniform(0.4, 0.9) * (-1 if rng.random() < 0.25 else 1),
        "base_rate": rng.uniform(0.04, 0.08),
        "lift": max(0.0, rng.uniform(-0.1, 0.7)),
    }

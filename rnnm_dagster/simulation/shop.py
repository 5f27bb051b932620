"""A year of a simulated shop, as logs of sends, orders, customers and holdouts, with every true effect.

Each day is played out in several worlds with the same luck and the same sends: the real one, one for each
campaign in which it has no effect, and one in which none has. The truth is the difference between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.home import Home
from rnnm_dagster.simulation.calendar import CALENDAR, DAYS, WINDOW_DAYS, Plan, Shoppers
from rnnm_dagster.simulation.portfolio import MARGIN, write_config

START = np.datetime64("2025-01-06", "s")
_DAY, _HOUR = 86_400, 3_600
# Messages go out before the shop opens, so a window is a whole number of trading days.
_SENT_AT, _OPENS, _CLOSES = 8 * _HOUR, 9 * _HOUR, 24 * _HOUR
_REAL, _NO_MARKETING = 0, -1
_INTENT_SD, _INTENT_MEMORY = 0.35, 0.98
_FIRST_ID = 100_001
_OUTCOMES = {"converted": {"any": "orders"}, "revenue": {"sum": "orders"}}


@dataclass(frozen=True)
class Shop:
    """truth: by campaign and outcome, `att` and `baseline` per send whose window closed, and `has_holdout`.

    marketing: by day, the `orders` and `revenue` that all campaigns together caused.
    """

    sends: pd.DataFrame
    orders: pd.DataFrame
    customers: pd.DataFrame
    holdouts: pd.DataFrame
    truth: pd.DataFrame
    marketing: pd.DataFrame


def simulate_shop(
    *,
    customers: int = 30_000,
    seed: int = 0,
    confounding: float = 1.0,
    control_share: float = 0.05,
    calendar: Sequence[Plan] = CALENDAR,
    progress: Callable[[int, int], None] | None = None,
) -> Shop:
    """`confounding` scales the hidden targeting. `control_share` of customers are never sent anything."""
    rng = np.random.default_rng(seed)
    new = rng.random(customers) < 0.1
    joined = rng.integers(np.where(new, 0, -1500), np.where(new, DAYS, 0))
    region = rng.integers(4, size=customers)
    rate = 0.035 * rng.lognormal(0.1 * (region - 1.5), 0.7)
    basket = rng.lognormal(3.7, 0.3, customers)
    in_control = rng.random(customers) < control_share
    intent = rng.normal(size=customers)
    shoppers = Shoppers(np.zeros(customers), np.zeros(customers), np.zeros(customers))
    last_picked = np.full((len(calendar), customers), -10 * DAYS, np.int16)
    last_sent = last_picked.copy()
    picks, purchases = [], []
    for day in range(DAYS):
        intent = _INTENT_MEMORY * intent + rng.normal(0, np.sqrt(1 - _INTENT_MEMORY**2), customers)
        reachable = (joined < day) & ~in_control
        for number, plan in enumerate(calendar):
            if day in plan.days:
                chance = plan.chance(shoppers, confounding * intent, day - last_sent, calendar)
                rested = day - last_picked[number] >= 2 * WINDOW_DAYS
                who = np.flatnonzero(reachable & rested & (rng.random(customers) < chance))
                held = rng.random(len(who)) < plan.holdout_share
                last_picked[number, who], last_sent[number, who[~held]] = day, day
                picks.append(pd.DataFrame({"who": who, "day": day, "number": number, "held": held}))
        season = 1 + 0.15 * np.sin(2 * np.pi * day / DAYS) + 0.2 * (day % 7 > 4)
        usual = (joined < day) * rate * season * np.exp(_INTENT_SD * intent)
        who, bought = _buyers(calendar, usual, rng.random(customers), day, last_sent)
        amount = (basket[who] * np.exp(0.45 * rng.normal(size=customers)[who])).round(2)
        purchases.append((who, np.full(len(who), day), amount, bought))
        shoppers = shoppers.after(who[bought[:, _REAL]], amount[bought[:, _REAL]])
        if progress:
            progress(day + 1, DAYS)
    who, days, amount, bought = map(np.concatenate, zip(*purchases, strict=True))
    picked = pd.concat(picks, ignore_index=True)
    messages = pd.DataFrame(
        {
            "customer_id": _FIRST_ID + picked["who"],
            "campaign": np.array([plan.name for plan in calendar])[picked["number"]],
            "sent_at": START + picked["day"].to_numpy() * _DAY + _SENT_AT,
            "channel": np.array([plan.channel for plan in calendar])[picked["number"]],
        }
    )
    withheld = messages[picked["held"]].drop(columns="channel").rename(columns={"sent_at": "at"})
    group = pd.DataFrame({"customer_id": _FIRST_ID + np.flatnonzero(in_control)})
    times = START + days * _DAY + rng.integers(_OPENS, _CLOSES, len(days))
    orders = pd.DataFrame({"customer_id": _FIRST_ID + who, "ordered_at": times, "amount": amount})
    caused = bought[:, _REAL].astype(int) - bought[:, _NO_MARKETING]
    return Shop(
        sends=messages[~picked["held"]].reset_index(drop=True),
        orders=orders[bought[:, _REAL]].sort_values("ordered_at", ignore_index=True),
        customers=pd.DataFrame(
            {
                "customer_id": _FIRST_ID + np.arange(customers),
                "signed_up": START + joined * _DAY,
                "region": np.array(["north", "east", "south", "west"])[region],
            }
        ),
        holdouts=pd.concat([withheld, group], ignore_index=True),
        truth=_truth(calendar, picked[~picked["held"]], who * DAYS + days, amount, bought),
        marketing=pd.DataFrame(
            {
                "day": START + np.arange(DAYS) * _DAY,
                "orders": np.bincount(days, caused, DAYS).astype(int),
                "revenue": np.bincount(days, caused * amount, DAYS).round(2),
            }
        ),
    )


def _buyers(
    calendar: Sequence[Plan], usual: NDArray, luck: NDArray, day: int, last_sent: NDArray
) -> tuple[NDArray, NDArray[np.bool_]]:
    """Who buys today in any world, and in which (buyers, worlds)."""
    who = np.flatnonzero(luck < usual * (1 + sum(abs(plan.lift) for plan in calendar)))
    boosts = np.array(
        [plan.boost(day - sent) for plan, sent in zip(calendar, last_sent[:, who], strict=True)]
    )
    total = boosts.sum(axis=0)
    bought = (luck[who] < usual[who] * (1 + np.vstack([total, total - boosts, 0 * total]))).T
    return who[bought.any(axis=1)], bought[bought.any(axis=1)]


def _truth(
    calendar: Sequence[Plan], sent: pd.DataFrame, keys: NDArray, amount: NDArray, bought: NDArray[np.bool_]
) -> pd.DataFrame:
    """`keys` is a number for each purchase's customer and day."""
    order, rows = np.argsort(keys), []
    for number, plan in enumerate(calendar):
        own = sent[(sent["number"] == number) & (sent["day"] + WINDOW_DAYS < DAYS)]
        opens = (own["who"] * DAYS + own["day"]).to_numpy()
        first, last = np.searchsorted(keys[order], [opens, opens + WINDOW_DAYS])
        spend = amount[order, None] * bought[:, [_REAL, 1 + number]][order]
        running = np.vstack([[0, 0], spend.cumsum(axis=0)])
        revenue = running[last] - running[first]
        for outcome, values in zip(_OUTCOMES, (revenue > 0, revenue), strict=True):
            real, without = values.mean(axis=0) if len(own) else (np.nan, np.nan)
            rows.append((plan.name, outcome, real - without, without, plan.holdout_share > 0))
    return pd.DataFrame(rows, columns=["campaign", "outcome", "att", "baseline", "has_holdout"])


def write_shop(
    folder: str | Path, *, subfolder: str = "logs", calendar: Sequence[Plan] = CALENDAR, **keys: Any
) -> Shop:
    """Write campaigns.yaml into `folder`, and the logs into its `subfolder`. See `simulate_shop`."""
    home, shop = Home(Path(folder)), simulate_shop(calendar=calendar, **keys)
    (home.root / subfolder).mkdir(parents=True, exist_ok=True)

    def log(name: str, **columns: Any) -> dict[str, Any]:
        file = f"{subfolder}/{name}.parquet"
        getattr(shop, name).to_parquet(home.root / file, index=False)
        return {"file": file, "id": "customer_id", **columns}

    logs = {
        "sends": log("sends", campaign="campaign", at="sent_at", attributes=["channel"]),
        "events": {"orders": log("orders", at="ordered_at", amount="amount")},
        "customers": log("customers", since="signed_up", covariates=["region"]),
        "holdouts": log("holdouts", campaign="campaign", at="at") if len(shop.holdouts) else None,
        "outcomes": _OUTCOMES,
        "window_days": WINDOW_DAYS,
    }
    sizes = shop.sends["campaign"].value_counts()
    entries = [
        {"name": plan.name, "cost": round(plan.price * int(sizes[plan.name]))}
        for plan in calendar
        if plan.name in sizes
    ]
    write_config(home, {}, defaults={"margin": MARGIN}, logs=logs, campaigns=entries)
    return shop

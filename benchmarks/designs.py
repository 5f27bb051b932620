"""Data sets with a known effect on the treated. Each design turns a seed into a fresh draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from rnnm_dagster.simulation.campaign import simulate_campaign, simulate_wide_campaign


@dataclass(frozen=True)
class Draw:
    frame: pd.DataFrame  # the covariates, "t" and "y"
    truth: float  # the population ATT

    @property
    def columns(self) -> dict:
        return {"treatment": "t", "outcome": "y", "covariates": list(self.frame.columns[:-2])}


def make_draw(x, t, y, truth: float) -> Draw:
    frame = x.reset_index(drop=True) if isinstance(x, pd.DataFrame) else pd.DataFrame(x).add_prefix("x")
    return Draw(
        pd.concat([frame, pd.DataFrame({"t": np.asarray(t, int), "y": np.asarray(y, float)})], axis=1), truth
    )


def paper(seed: int) -> Draw:
    """Section 4.1 of Li, Vlassis, Kawale and Fu (2016). Treatment is a function of the covariates."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((1000, 200))
    a, b, c, d, e = x[:, :5].T
    t = (
        -2 * np.sin(2 * a) + (b**2 - 1 / 3) + (c - 0.5) + (np.exp(-d) - np.exp(-1) - 1) + ((e - 0.5) ** 2 + 2)
        > 0
    )
    return make_draw(x, t, (a > 0) + np.exp(-b) + np.cos(c) + d**2 + e + t + rng.standard_normal(1000), 1.0)


def simulated(seed: int, outcome: str = "converted", simulate=simulate_campaign, **scenario) -> Draw:
    campaign = simulate(seed=seed, **scenario)
    frame = campaign.frame
    return make_draw(
        frame[campaign.covariates], frame["exposed"], frame[outcome], campaign.population_att[outcome]
    )


@cache
def _hillstrom(data: Path, thin_controls: bool) -> tuple[pd.DataFrame, np.ndarray, float]:
    frame = pd.read_csv(data / "hillstrom.csv").query("segment != 'Womens E-Mail'")
    frame = frame.astype({"zip_code": "category", "channel": "category"}).assign(
        t=frame["segment"] != "No E-Mail"
    )
    recent, spending = (-frame["recency"], np.log(frame["history"]))
    chance = expit(sum((column - column.mean()) / column.std() for column in (recent, spending))).to_numpy()
    treated, control = (
        np.average(frame["visit"], weights=chance * (frame["t"] == arm)) for arm in (True, False)
    )
    kept = np.where(frame["t"], chance, 1 - chance * thin_controls)
    return frame, kept / kept.sum(), treated - control


def hillstrom(seed: int, data: Path, thin_controls: bool = False, rows: int = 10_000) -> Draw:
    """The men's e-mail against none, resampled so that the treated are the recent, high-spending customers.

    With `thin_controls` the controls lose such customers too, so overlap is poorer.
    """
    frame, shares, truth = _hillstrom(data, thin_controls)
    drawn = frame.iloc[np.random.default_rng(seed).choice(len(frame), rows, p=shares)]
    covariates = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
    return make_draw(drawn[covariates], drawn["t"], drawn["visit"], truth)


@cache
def _acic(data: Path, name: str) -> pd.DataFrame:
    frame = pd.read_csv(data / "acic2016" / f"{name}.csv")
    return frame.astype(
        dict.fromkeys(frame.columns.difference(frame.select_dtypes("number").columns), "category")
    )


def acic(seed: int, data: Path) -> Draw:
    """The five ACIC 2016 settings in turn, with their noise shuffled. The truth is the sample's own."""
    world = _acic(data, f"zymu_{seed % 5 + 1}")
    noise = np.random.default_rng(seed).permutation(world["y0"] - world["mu0"])
    y = world["mu1"].where(world["z"] == 1, world["mu0"]) + noise
    return make_draw(_acic(data, "x"), world["z"], y, (world["mu1"] - world["mu0"])[world["z"] == 1].mean())


def _non_linear(x):
    """Log odds, untreated outcome and effect, with interactions, steps and an effect tied to targeting."""
    a, b, c, d, e = x[:, :5].T
    odds = 0.8 * np.sin(1.5 * a) + 0.6 * a * b + 0.8 * (c > 0.5) + 0.4 * np.abs(d) - 1
    untreated = 2 * np.sin(a * b) + 1.5 * (c > 0.5) * (e > 0) + np.abs(d) + np.maximum(a, e)
    return odds, untreated, 1 + 0.5 * odds


def _smooth(x, intercept: float):
    weights = 1 / np.arange(1, x.shape[1] + 1)
    index = x @ weights / np.linalg.norm(weights)
    return intercept + 0.8 * index, 2 * index + 0.5 * x[:, 0] ** 2 + np.sin(2 * x[:, 1]), 1 + 0.3 * x[:, 0]


def rules(x):
    """Two rules pick customers who would have done better anyway."""
    a, b, c, d, e = x[:, :5].T
    picked = ((a < -0.45) & (b > -0.2) & (c > -0.7)) | ((d > 0.25) & (e > 0.8))
    return np.where(picked, 1.4, -1.7), 2.0 * picked + 0.3 * b, np.full(len(x), 0.3)


def _hot_spots(x):
    """A dozen small places on a map raise both the targeting and the outcome."""
    places = np.random.default_rng(1).random((12, 2))
    heat = 1.5 * np.exp(-np.sum((ndtr(x[:, None, :2]) - places) ** 2, axis=2) / 0.008).sum(axis=1)
    return heat - 1.2, heat, np.full(len(x), 0.2)


def stores(
    seed: int, rows: int = 10_000, count: int = 400, kind: type | str = "category", targeting: float = 0.7
) -> Draw:
    """Better stores target more of their customers."""
    rng = np.random.default_rng(seed)
    store, age = rng.integers(count, size=rows), rng.standard_normal(rows)
    quality = rng.standard_normal(count)[store]
    t = rng.random(rows) < expit(targeting * quality + 0.5 * age - 0.5)
    x = pd.DataFrame({"age": age, "store": pd.Series(store).astype(kind)})
    return make_draw(x, t, 0.5 * quality + age + 0.2 * t + rng.standard_normal(rows), 0.2)


def counts(seed: int, rows: int = 10_000) -> Draw:
    """Whole numbers that are quantities, read through a curve, a threshold and a long tail."""
    rng = np.random.default_rng(seed)
    orders, days = rng.negative_binomial(1, 0.2, rows), rng.integers(365, size=rows)
    spend = np.rint(np.exp(rng.normal(4, 1, rows))).astype(int)
    warmth = 0.5 * np.log1p(orders) + (days < 90) + 0.4 * np.log1p(spend) - 2.5
    t = rng.random(rows) < expit(warmth - 0.5)
    x = pd.DataFrame({"orders": orders, "days": days, "spend": spend})
    return make_draw(x, t, warmth + 0.2 * t + rng.standard_normal(rows), 0.2)


def kang_schafer(seed: int) -> Draw:
    """Kang and Schafer (2007), with an effect of 10: the confounders are seen only through distortions."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.standard_normal((4, 1000))
    x = np.column_stack([np.exp(a / 2), b * expit(-a) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2])
    t = rng.random(1000) < expit(-a + 0.5 * b - 0.25 * c - 0.1 * d)
    return make_draw(x, t, 210 + 27.4 * a + 13.7 * (b + c + d) + 10 * t + rng.standard_normal(1000), 10.0)


@cache
def _population_att(world: Callable, width: int) -> float:
    odds, _, effect = world(np.random.default_rng(2**31).standard_normal((400_000, width)))
    return float(np.average(effect, weights=expit(odds)))


def synthetic(seed: int, world: Callable, rows: int, width: int) -> Draw:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, width))
    odds, untreated, effect = world(x)
    t = rng.random(rows) < expit(odds)
    return make_draw(x, t, untreated + t * effect + rng.standard_normal(rows), _population_att(world, width))


@cache
def designs(data: Path | None) -> dict[str, Callable[[int], Draw]]:
    """Hillstrom and ACIC are left out without the folder that has hillstrom.csv and acic2016/."""
    real = {
        "hillstrom": partial(hillstrom, data=data),
        "acic": partial(acic, data=data),
        "hillstrom_poor_overlap": partial(hillstrom, data=data, thin_controls=True),
    }
    return {
        "paper": paper,
        "wide": partial(simulated, simulate=simulate_wide_campaign, customers=10_000),
        **(real if data else {}),
        "non_linear": partial(synthetic, world=_non_linear, rows=3000, width=10),
        "rare": partial(simulated, customers=10_000, base_rate=0.005),
        "revenue": partial(simulated, outcome="revenue", customers=10_000, revenue_spread=1.3),
        "no_effect": partial(simulated, customers=5000, lift=0),
        "many_weak": partial(synthetic, world=partial(_smooth, intercept=-0.4), rows=2000, width=100),
        "few_treated": partial(synthetic, world=partial(_smooth, intercept=-4.0), rows=3000, width=20),
        "few_controls": partial(synthetic, world=partial(_smooth, intercept=3.2), rows=3000, width=20),
        "rules": partial(synthetic, world=rules, rows=5000, width=15),
        "stores": stores,
        "hot_spots": partial(synthetic, world=_hot_spots, rows=10_000, width=5),
        "kang_schafer": kang_schafer,
    }

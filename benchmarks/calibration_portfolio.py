"""Campaign summaries with known effects, drawn from binomial counts so that their errors are the real ones.

The treated mean, the matched baseline and the holdout share customers as they do in a campaign, and the
standard errors are estimated from the counts. The model is told none of the true values.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class World:
    """Biases and lifts are shares of the matched baseline. The defaults: a 5% lift that reads as 30%."""

    campaigns: int = 50
    holdouts: int = 8
    mean_bias: float = 0.25
    spread: float = 0.04
    attribute_effect: float = 0.05
    heavy_tails: bool = False
    untested_lift: float = 0.05
    idle_attributes: int = 0
    exposed: int = 200_000

    @property
    def attributes(self) -> list[str]:
        return ["breadth", *(f"idle_{number}" for number in range(self.idle_attributes))]


def true_campaigns(world: World, rng: np.random.Generator) -> pd.DataFrame:
    """Attributes, sizes, the true rates `matched` and `untreated` (of the exposed), and the lift `truth`."""
    n = world.campaigns
    frame = pd.DataFrame(rng.standard_normal((n, len(world.attributes))), columns=world.attributes)
    own = rng.standard_t(3, n) if world.heavy_tails else rng.standard_normal(n)
    bias = np.clip(world.mean_bias + world.attribute_effect * frame["breadth"] + world.spread * own, -0.9, 5)
    matched = np.exp(rng.uniform(np.log(0.01), np.log(0.08), n))
    exposed = np.ceil(world.exposed * rng.lognormal(0, 0.6, n)).astype(int)
    lift = np.where(np.arange(n) < world.holdouts, 0.05, world.untested_lift) * rng.uniform(0, 2, n)
    return frame.assign(
        campaign=[f"c{number:03}" for number in range(n)],
        n_treated=exposed,
        n_control=(exposed * rng.uniform(0.5, 3, n)).astype(int),
        matched=matched,
        untreated=matched * (1 + bias),
        truth=matched * lift,
        ghost=rng.random(n) < 0.5,
    )


def observe(truth: pd.DataFrame, holdout_share: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The columns that `correct_bias` takes. A campaign whose share is 0 has no holdout."""

    def rate(customers: pd.Series, chance: pd.Series) -> tuple[pd.Series, pd.Series]:
        customers = np.ceil(customers).astype(int)
        seen = rng.binomial(customers, chance) / customers
        return seen, np.maximum(seen, 1 / customers) * (1 - seen) / customers

    treated, treated_var = rate(truth["n_treated"], truth["untreated"] + truth["truth"])
    matched, matched_var = rate(truth["n_control"], truth["matched"])
    odds = np.where(holdout_share > 0, holdout_share / (1 - holdout_share), 1)
    ghosts, ghosts_var = rate(truth["n_treated"] * odds, truth["untreated"])
    others, others_var = rate(truth["n_control"] * odds, truth["matched"])
    # Without ghost ads the unexposed are in both arms: they add noise, and no effect.
    dilution = np.where(truth["ghost"], 0, truth["n_control"] / truth["n_treated"])
    holdout = pd.DataFrame(
        {
            "holdout_att": treated - ghosts + dilution * (matched - others),
            "holdout_se": np.sqrt(treated_var + ghosts_var + dilution**2 * (matched_var + others_var)),
            "holdout_cov": treated_var - dilution * matched_var,
        }
    )
    return truth.assign(
        obs_att=treated - matched, obs_se=np.sqrt(treated_var + matched_var), treated_mean=treated
    ).join(holdout[holdout_share > 0])


def simulate(world: World, seed: int) -> pd.DataFrame:
    """A portfolio whose first campaigns have a holdout of 10% to 20%."""
    rng = np.random.default_rng(seed)
    shares = rng.uniform(0.1, 0.2, world.campaigns) * (np.arange(world.campaigns) < world.holdouts)
    return observe(true_campaigns(world, rng), shares, rng)

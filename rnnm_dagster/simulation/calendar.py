"""The simulated shop's campaigns: when each is sent, to whom, and what it does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

DAYS, WINDOW_DAYS = 364, 14
_ALWAYS = range(112, DAYS)
_LARGE_ORDER = 110


@dataclass(frozen=True)
class Shoppers:
    """What the shop knows each morning: days since an order, yesterday's spend, and a fading sum of spend."""

    idle: NDArray
    yesterday: NDArray
    spend: NDArray

    def after(self, who: NDArray, amount: NDArray) -> "Shoppers":
        today = np.bincount(who, amount, len(self.idle))
        return Shoppers(np.where(today > 0, 0, self.idle + 1), today, 0.99 * self.spend + today)


@dataclass(frozen=True)
class Plan:
    """lift: by what share a send raises the chance of an order, on each day of its window.

    price: of one send. share: of those who qualify, about how many are picked.
    warmth, hidden: how much picking favours past spend, and intent that no log shows.
    follows: it goes only to those who were sent this campaign.
    borrowed: every order that it adds is missing from the two windows that follow.
    """

    name: str
    channel: str
    days: Sequence[int]
    lift: float
    price: float
    share: float = 0.25
    warmth: float = 0.0
    hidden: float = 0.0
    holdout_share: float = 0.0
    qualifies: Callable[[Shoppers], NDArray[np.bool_]] | None = None
    follows: str | None = None
    borrowed: bool = False

    def chance(
        self, shoppers: Shoppers, intent: NDArray, since: NDArray, calendar: Sequence["Plan"]
    ) -> NDArray:
        """Of being picked today. since: days from each campaign's last send (campaigns, customers)."""
        warm = np.log1p(shoppers.spend / 50) - 1
        chance = expit(logit(self.share) + self.warmth * warm + self.hidden * intent)
        if self.follows:
            chance *= since[[plan.name for plan in calendar].index(self.follows)] < DAYS
        return chance * self.qualifies(shoppers) if self.qualifies else chance

    def boost(self, since: NDArray) -> NDArray:
        repaying = self.borrowed & (since < 3 * WINDOW_DAYS)
        return self.lift * np.where(since < WINDOW_DAYS, 1, -0.5 * repaying)


CALENDAR = (
    Plan("sim_spring_sale", "email", [119], 0.3, 0.5, warmth=1.2, holdout_share=0.2),
    Plan("sim_retargeting", "display", [136], 0.1, 3.0, warmth=0.6, hidden=0.6, holdout_share=0.25),
    Plan("sim_we_miss_you", "email", [154], 0.35, 0.5, warmth=-1.2, holdout_share=0.2),
    Plan("sim_lookalike", "display", [171], 0.25, 1.0, warmth=0.3, hidden=0.6, holdout_share=0.25),
    # Two lists at one moment, of which one does nothing.
    Plan("sim_summer_coupon", "email", [189], 0.5, 2.0, warmth=1.0, holdout_share=0.2),
    Plan("sim_summer_news", "email", [189], 0.0, 0.5, warmth=1.0),
    Plan("sim_flash_sale", "email", [217], 0.5, 1.0, warmth=0.5, borrowed=True, holdout_share=0.2),
    Plan("sim_launch", "email", [266], 0.15, 0.5, share=0.35, warmth=0.8),
    Plan("sim_launch_reminder", "email", [271], 0.5, 0.5, share=0.5, follows="sim_launch"),
    Plan("sim_banners", "display", [301], 0.05, 3.0, warmth=0.5, hidden=0.6),
    Plan("sim_new_year", "email", [DAYS - 5], 0.3, 0.5, warmth=0.8),
    Plan(
        "sim_thank_you", "email", _ALWAYS, 0.05, 2.0, share=0.1,
        qualifies=lambda known: (known.yesterday > 50) & (known.yesterday <= _LARGE_ORDER),
    ),
    Plan("sim_win_back", "email", _ALWAYS, 0.4, 1.0, share=0.15, qualifies=lambda known: known.idle == 42),
    Plan(
        "sim_reward", "email", _ALWAYS, 0.3, 2.0, share=1.0, holdout_share=0.25,
        qualifies=lambda known: known.yesterday > _LARGE_ORDER,
    ),
)  # fmt: skip

"""Whether the campaigns' attributes can go into one bias model."""

from collections.abc import Sequence

from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.wording import did_you_mean, quote


def attribute_problems(campaigns: Sequence[Campaign]) -> dict[str, str]:
    """By campaign: an attribute that others have and it lacks, or a label where others have numbers.

    A randomised campaign is not corrected, so it needs none.
    """
    modelled = [campaign for campaign in campaigns if not campaign.definition.randomised]
    holders: dict[str, str] = {}
    numeric: dict[str, str] = {}
    for campaign in modelled:
        for name, value in campaign.definition.attributes.items():
            holders.setdefault(name, campaign.name)
            if isinstance(value, float):
                numeric.setdefault(name, campaign.name)
    problems = {}
    for campaign in modelled:
        own = campaign.definition.attributes
        complaints = [
            f"lacks the attribute {quote(name)}, which {quote(holder)} has.{did_you_mean(name, own)} "
            "Set it for every campaign, or give it a value in defaults."
            for name, holder in holders.items()
            if name not in own
        ] + [
            f"has {quote(own[name])} for the attribute {quote(name)}, where {quote(holder)} has a number. "
            "Use numbers throughout, or labels throughout."
            for name, holder in numeric.items()
            if isinstance(own.get(name), str)
        ]
        if complaints:
            problems[campaign.name] = " ".join(f"{quote(campaign.name)} {text}" for text in complaints)
    return problems

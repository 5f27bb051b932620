"""Whether the campaigns' attributes can go into one bias model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.parsing.labels import MISSING
from rnnm_dagster.messages import listing, quote

_EVERYWHERE = "Set it for every campaign, or give it a value in defaults."
_ALIKE = "Use numbers throughout, or labels throughout."


def with_logged_attributes(
    campaigns: Sequence[Campaign], logged: Mapping[str, Mapping[str, str]]
) -> list[Campaign]:
    """A campaign appears in the logs by itself, so a label that it lacks is a level and no error."""
    given = [one.definition.attributes for one in campaigns]
    labels = {name: MISSING for own in given for name, value in own.items() if isinstance(value, str)}
    shared = {name: MISSING for own in logged.values() for name in own}
    merged = [
        (labels if one.name in logged else shared) | own for one, own in zip(campaigns, given, strict=True)
    ]
    return [
        replace(one, definition=one.definition.model_copy(update={"attributes": own}))
        for one, own in zip(campaigns, merged, strict=True)
    ]


def attribute_problems(campaigns: Sequence[Campaign]) -> dict[str, str]:
    """By campaign: an attribute that not all have, or that is a number in some and a label in others.

    The smaller side is at fault, so that one typo does not fail every other campaign.
    """
    modelled = {one.name: one.definition.attributes for one in campaigns}
    problems = defaultdict(list)
    for attribute in dict.fromkeys(key for attributes in modelled.values() for key in attributes):
        values = {name: attributes.get(attribute) for name, attributes in modelled.items()}
        for names, complaint in _disagreements(quote(attribute), values):
            for name in names:
                problems[name].append(f"{quote(name)} {complaint}")
    return {name: " ".join(complaints) for name, complaints in problems.items()}


def _disagreements(attribute: str, values: dict[str, float | str | None]) -> Iterator[tuple[list[str], str]]:
    numbers = [name for name, value in values.items() if isinstance(value, float)]
    labels = [name for name, value in values.items() if isinstance(value, str)]
    lacking = [name for name, value in values.items() if value is None]
    having = numbers + labels
    if len(lacking) > len(having):
        yield (
            having,
            f"has the attribute {attribute}, which is missing for {listing(lacking, 2)}. {_EVERYWHERE}",
        )
        return
    yield (
        lacking,
        f"is missing the attribute {attribute}, which is set for {listing(having, 2)}. {_EVERYWHERE}",
    )
    if len(labels) > len(numbers):
        yield numbers, f"has a number for the attribute {attribute}, unlike {listing(labels, 2)}. {_ALIKE}"
    else:
        yield labels, f"has a label for the attribute {attribute}, unlike {listing(numbers, 2)}. {_ALIKE}"

"""A first `logs` section, for the user to confirm."""

from collections.abc import Mapping, Sequence

from rnnm_dagster.config import log_guesses
from rnnm_dagster.config.draft import ASK_CHANNEL, as_yaml, remarked
from rnnm_dagster.config.guesses import Seen, tokenise
from rnnm_dagster.config.log_guesses import CUSTOMERS, EVENTS, HOLDOUTS, SENDS, Surveyed

_NO_FILE = Surveyed("", "", (), lambda *_: False)


def draft_logs(files: Mapping[str | None, Sequence[Surveyed]]) -> str:
    """`files` is by kind. What cannot be guessed is left empty, so that `validate` asks for it."""
    sends = log_guesses.likeliest_sends(files.get(SENDS, ())) or _NO_FILE
    lines = _section(SENDS, _sends(sends))
    events = _by_name(files.get(EVENTS) or [_NO_FILE])
    main = max(events, key=lambda name: (bool(events[name].amount), events[name].says(log_guesses.PURCHASES)))
    lines += _section(EVENTS, [line for name in events for line in _events(name, events[name], name == main)])
    for kind, describe in ((CUSTOMERS, _customers), (HOLDOUTS, _holdouts)):
        if files.get(kind):
            lines += _section(kind, describe(files[kind][0]))
    outcomes = [remarked(f"converted: {{any: {as_yaml(main)}}}", "confirm: what a campaign should cause")]
    if events[main].amount:
        outcomes.append(f"revenue: {{sum: {as_yaml(main)}}}")
    lines += _section("outcomes", outcomes)
    lines.append(remarked("window_days: 28", "confirm: how long after a send they are counted"))
    for kind in (SENDS, CUSTOMERS, HOLDOUTS):
        lines += [
            f"# {as_yaml(one.file)} also looks like {kind}. To use both, stack them in one file."
            for one in files.get(kind, ())
            if one is not (sends if kind == SENDS else files[kind][0])
        ]
    return "\n".join(_section("logs", lines)) + "\n"


def _section(key: str, lines: Sequence[str]) -> list[str]:
    return [f"{key}:", *(f"  {line}" for line in lines)]


def _key(key: str, column: Seen | None, meaning: str) -> str:
    name, ask = (column.name, "confirm") if column else ("", "fill in")
    return remarked(f"{key}: {as_yaml(name)}", f"{ask}: {meaning}")


def _source(log: Surveyed, meaning: str) -> list[str]:
    file = remarked(f"file: {as_yaml(log.file)}", meaning if log.file else f"fill in: {meaning}")
    return [file, _key("id", log.id, "the customer, as in the other logs")]


def _sends(log: Surveyed) -> list[str]:
    lines = [
        *_source(log, "a row for each message sent"),
        _key("campaign", log.campaign, "each value is measured as a campaign"),
        _key("at", log.at, "when it was sent"),
    ]
    if log.file and not log.at:
        lines.append("# This file has no dates. If they are in a table of campaigns, join them onto it.")
    if log.withheld:
        lines += [
            f"# {as_yaml(log.withheld.name)} seems to mark customers who were held out. Every row counts",
            "# as sent, so move theirs to a file of their own, and name it under `holdouts`.",
        ]
    if log.channel:
        return [
            *lines,
            remarked(f"attributes: [{as_yaml(log.channel.name)}]", "confirm: what hidden bias may depend on"),
        ]
    return [*lines, remarked("# attributes: [channel]", ASK_CHANNEL)]


def _by_name(logs: Sequence[Surveyed]) -> dict[str, Surveyed]:
    named: dict[str, Surveyed] = {}
    for log in logs:
        name = tokenise(log.name).replace(" ", "_") or "orders"
        while name in (*named, SENDS, CUSTOMERS, HOLDOUTS):
            name += "_events"
        named[name] = log
    return named


def _events(name: str, log: Surveyed, measured: bool) -> list[str]:
    keys = [*_source(log, "a row for each thing that a customer did"), _key("at", log.at, "when")]
    if log.amount:
        keys.append(_key("amount", log.amount, "the value of the whole row, not a unit price"))
    elif measured:
        keys.append(remarked("# amount: amount", "its value, to measure revenue"))
    lines = _section(as_yaml(name), keys)
    if measured or not log.says(log_guesses.RESPONSES):
        return lines
    return [
        "# Left off: these only follow sends, so the lulls between campaigns would read as gaps.",
        *(f"# {line}" for line in lines),
    ]


def _customers(log: Surveyed) -> list[str]:
    lines = _source(log, "a row for each customer")
    if log.since:
        lines.append(_key("since", log.since, "when they signed up"))
    items = [
        remarked(
            f"{'' if log_guesses.is_fixed(column) else '# '}- {as_yaml(column.name)}",
            column.kind,
        )
        for column in log.columns
        if column not in (log.id, log.since) and not column.all_different
    ]
    advice = "# Switch on only what no campaign could change. Lifetime spend or a tier would hide the effect."
    return [*lines, advice, *_section("covariates", items)] if items else lines


def _holdouts(log: Surveyed) -> list[str]:
    lines = _source(log, "confirm: these were withheld AT RANDOM")
    if log.campaign:
        lines.append(_key("campaign", log.campaign, "empty for the global control group"))
    else:
        lines.append("# With no `campaign`, they are the global control group: withheld from everything.")
    meanings = {"at": "when the send would have gone", "from": "when they joined", "until": "when they left"}
    return lines + [_key(key, column, meanings[key]) for key, column in log.spell.items() if column]

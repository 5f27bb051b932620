"""A first campaigns.yaml, for the user to confirm."""

import json
import re
from collections.abc import Callable, Sequence

from rnnm_dagster.config import guesses
from rnnm_dagster.config.guesses import FLAG, NUMBER, Seen

SCHEMA_FILE = "campaigns.schema.json"

TOP = f"""\
# yaml-language-server: $schema={SCHEMA_FILE}
settings:
  schedule: "0 6 * * *"             # when to refresh, as cron
  timezone: UTC
"""

STARTER = f"""\
{TOP}
# Put a file per campaign in campaigns/, with a row per customer. Correct the names below, then run
# `rnnm validate`. Or let `rnnm init FILE...` draft this from tables, or from logs of sends and orders.
defaults:
  id: customer_id                   # null if there is none
  treatment: exposed                # 0/1, yes/no or true/false; otherwise also set treated and control
  outcomes: [converted, revenue]    # measured after the campaign
  covariates: ["pre_*"]             # only what was known before it
  # conversion: converted           # which outcomes these are, for the return on spend
  # revenue: revenue
  # margin: 0.3                     # the share of revenue that is profit, for a verdict
  # attributes: {{channel: email}}    # add the channel: hidden bias differs between channels

campaigns:
  - files: campaigns/*              # a campaign per file, named after it
    # holdout: holdout              # marks customers withheld at random, where a file has it
  # - name: spring_sale             # more about one of them
  #   cost: 4200
"""

ONE_OF_MANY = """\
  # - name: spring_sale             # more about one of them
  #   cost: 4200
"""
_MOST_LISTED = 12
ASK_CHANNEL = "add the channel: hidden bias differs between channels"


def draft_entry(file: str, name: str, columns: Sequence[Seen], repeats: Callable[..., bool]) -> str:
    """An item of `campaigns`, with each column's role guessed from its name and values.

    Only the user knows what was measured before the campaign. So a covariate is switched on only when its
    name says so, and the others are listed as comments. `repeats` is whether two rows agree in columns.
    """
    free = list(columns)

    def claim(columns: list[Seen]) -> Seen | None:
        if columns:
            free.remove(columns[0])
        return next(iter(columns), None)

    likely = guesses.likeliest_treatments(free)
    treatment = claim(likely[0]) if likely and len(likely[0]) == 1 else None
    ids = [column for name in (guesses.CUSTOMER_ID, guesses.ROW_ID) for column in free if column.says(name)]
    campaign = claim([column for column in free if guesses.names_campaigns(column, bool(ids))])
    within = [campaign] if campaign else []
    distinct = [column for column in ids if not repeats(column, *within)]
    # A customer id that repeats is still the id: leaving it out would hide the duplicates from `validate`.
    customers = [column for column in ids if column.says(guesses.CUSTOMER_ID)]
    identity = claim([column for column in customers if column in distinct] or customers or distinct)
    outcomes = list(filter(guesses.is_outcome, free))
    free[:] = [column for column in free if column not in outcomes]

    lines = [f"file: {as_yaml(file)}"]
    if campaign:
        lines.append(remarked(f"campaign_column: {as_yaml(campaign.name)}", "confirm: a campaign per value"))
    else:
        lines.insert(0, f"name: {as_yaml(name)}")
    lines.append(f"id: {as_yaml(identity.name) if identity else 'null'}")
    if identity and identity not in distinct:
        lines[-1] = remarked(lines[-1], "some repeat: keep one row for each customer")
    marks = {
        key: claim([column for column in free if column.kind == FLAG and column.says(pattern)])
        for key, pattern in (("holdout", guesses.HOLDOUT), ("ghost", guesses.GHOST))
    }
    rivals = [column for group in likely for column in group if column in free]
    if treatment:
        lines += _treatment_lines(treatment, rivals)
    else:
        lines += _open_treatment_lines(rivals or list(filter(guesses.could_be_arms, free)))
    lines += [
        remarked(f"{key}: {as_yaml(column.name)}", "confirm") for key, column in marks.items() if column
    ]
    lines += [
        remarked("randomised: false", "true if chance alone decided who was treated"),
        *_outcome_lines(outcomes),
        remarked("# cost: 4200", "of each campaign alike" if campaign else "for the return on spend"),
        remarked("# margin: 0.3", "the share of revenue that is profit, for a verdict"),
        remarked("# attributes: {channel: email}", ASK_CHANNEL),
        "# Switch on each column that was known BEFORE the campaign. One that the campaign could have",
        "# changed would hide its effect.",
        "covariates:",
        *(_covariate_line(column, column in rivals) for column in free),
    ]
    return "  - " + "\n    ".join(lines) + "\n" + (ONE_OF_MANY if campaign else "")


def _treatment_lines(column: Seen, rivals: list[Seen]) -> list[str]:
    alternatives = "".join(f"; or {as_yaml(other.name)}" for other in rivals)
    lines = [remarked(f"treatment: {as_yaml(column.name)}", f"confirm: who was exposed{alternatives}")]
    if guesses.marks_controls(column):
        return [*lines, remarked("treated: 0", "confirm: the column marks those left alone"), "control: 1"]
    if not column.levels:
        return lines
    control = guesses.control_label(column)
    if control is None:
        values = ", ".join(map(as_yaml, column.levels))
        return [
            *lines,
            remarked('treated: ""', f"fill in: one of {values}"),
            remarked('control: ""', "and another"),
        ]
    treated, *others = guesses.treated_labels(column)
    remark = f"copy this entry to measure {', '.join(map(as_yaml, others))} too" if others else "confirm"
    return [*lines, remarked(f"treated: {as_yaml(treated)}", remark), f"control: {as_yaml(control)}"]


def _open_treatment_lines(candidates: list[Seen]) -> list[str]:
    lines = [remarked('treatment: ""', "fill in: the column that says who was exposed")]
    # Two groups are likelier than several, and a small count is least likely.
    candidates = sorted(candidates, key=lambda column: (column.kind == NUMBER, len(column.levels) > 2))
    names = ", ".join(as_yaml(column.name) for column in candidates[:_MOST_LISTED])
    more = f" and {len(candidates) - _MOST_LISTED:,} more" if len(candidates) > _MOST_LISTED else ""
    return [*lines, f"# It could be: {names}{more}"] if candidates else lines


def _outcome_lines(outcomes: list[Seen]) -> list[str]:
    remark = "confirm: measured after the campaign" if outcomes else "fill in: what was measured after it"
    roles = {"conversion": guesses.conversion_among(outcomes), "revenue": guesses.revenue_among(outcomes)}
    return [
        remarked(f"outcomes: [{', '.join(as_yaml(column.name) for column in outcomes)}]", remark),
        *(f"{key}: {as_yaml(column.name)}" for key, column in roles.items() if column),
    ]


def _covariate_line(column: Seen, like_treatment: bool) -> str:
    item = f"- {as_yaml(column.name)}"
    if column.all_different:
        return remarked(f"  # {item}", "different in every row, so of no use")
    if guesses.came_after(column):
        return remarked(f"  # {item}", f"{column.kind}; its name suggests that it came after the campaign")
    if column.says(guesses.BEFORE):
        return remarked(f"  {item}", column.kind)
    if like_treatment or column.says(guesses.COST):
        return remarked(f"  # {item}", f"{column.kind}; it may describe the campaign itself")
    return remarked(f"  # {item}", column.kind)


def remarked(line: str, remark: str) -> str:
    return f"{line:<30}  # {remark}"


def as_yaml(text: str) -> str:
    """Quoted unless it is plainly a word, for this reader and for an editor's."""
    plain = re.fullmatch(r"[A-Za-z][\w./-]*", text) and text.lower() not in ("null", "true", "false")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())

"""A first campaigns.yaml, for the user to confirm."""

import json
import re
from collections.abc import Callable, Sequence

from rnnm_dagster.config import guesses
from rnnm_dagster.config.guesses import FLAG, NUMBER, Seen

SCHEMA_FILE = "campaigns.schema.json"

_TOP = f"""\
# yaml-language-server: $schema={SCHEMA_FILE}
settings:
  schedule: "0 6 * * *"             # when to refresh, as cron
  timezone: UTC
"""

STARTER = f"""\
{_TOP}
# Put a file per campaign in campaigns/, with a row per customer. Correct the names below, then run
# `rnnm validate`. Or let `rnnm init FILE` draft this from a file's columns.
defaults:
  id: customer_id                   # null if there is none
  treatment: exposed                # 0/1, yes/no or true/false; otherwise also set treated and control
  outcomes: [converted, revenue]    # measured after the campaign
  covariates: ["pre_*"]             # only what was known before it
  # conversion: converted           # which outcomes these are, for the return on spend
  # revenue: revenue
  # margin: 0.3                     # the share of revenue that is profit, for a verdict

campaigns:
  - files: campaigns/*              # a campaign per file, named after it
    # holdout: holdout              # marks customers withheld at random, where a file has it
  # - name: spring_sale             # more about one of them
  #   cost: 4200
"""

_ONE_OF_MANY = """\
  # - name: spring_sale             # more about one of them
  #   cost: 4200
"""
_MOST_LISTED = 12


def draft_config(file: str, name: str, columns: Sequence[Seen], repeats: Callable[..., bool]) -> str:
    """Guess each column's role from its name and values.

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

    lines = [f"file: {_yaml(file)}"]
    if campaign:
        lines.append(_remark(f"campaign_column: {_yaml(campaign.name)}", "confirm: a campaign per value"))
    else:
        lines.insert(0, f"name: {_yaml(name)}")
    lines.append(f"id: {_yaml(identity.name) if identity else 'null'}")
    if identity and identity not in distinct:
        lines[-1] = _remark(lines[-1], "some repeat: keep one row for each customer")
    marks = {
        key: claim([column for column in free if column.kind == FLAG and column.says(pattern)])
        for key, pattern in (("holdout", guesses.HOLDOUT), ("ghost", guesses.GHOST))
    }
    rivals = [column for group in likely for column in group if column in free]
    if treatment:
        lines += _treatment_lines(treatment, rivals)
    else:
        lines += _open_treatment_lines(rivals or list(filter(guesses.could_be_arms, free)))
    lines += [_remark(f"{key}: {_yaml(column.name)}", "confirm") for key, column in marks.items() if column]
    lines += [
        _remark("randomised: false", "true if chance alone decided who was treated"),
        *_outcome_lines(outcomes),
        _remark("# cost: 4200", "of each campaign alike" if campaign else "for the return on spend"),
        _remark("# margin: 0.3", "the share of revenue that is profit, for a verdict"),
        "# Switch on each column that was known BEFORE the campaign. One that the campaign could have",
        "# changed would hide its effect.",
        "covariates:",
        *(_covariate_line(column, column in rivals) for column in free),
    ]
    return f"{_TOP}\ncampaigns:\n  - " + "\n    ".join(lines) + "\n" + (_ONE_OF_MANY if campaign else "")


def _treatment_lines(column: Seen, rivals: list[Seen]) -> list[str]:
    alternatives = "".join(f"; or {_yaml(other.name)}" for other in rivals)
    lines = [_remark(f"treatment: {_yaml(column.name)}", f"confirm: who was exposed{alternatives}")]
    if guesses.marks_controls(column):
        return [*lines, _remark("treated: 0", "confirm: the column marks those left alone"), "control: 1"]
    if not column.levels:
        return lines
    control = guesses.control_label(column)
    if control is None:
        values = ", ".join(map(_yaml, column.levels))
        return [
            *lines,
            _remark('treated: ""', f"fill in: one of {values}"),
            _remark('control: ""', "and another"),
        ]
    treated, *others = guesses.treated_labels(column)
    remark = f"copy this entry to measure {', '.join(map(_yaml, others))} too" if others else "confirm"
    return [*lines, _remark(f"treated: {_yaml(treated)}", remark), f"control: {_yaml(control)}"]


def _open_treatment_lines(candidates: list[Seen]) -> list[str]:
    lines = [_remark('treatment: ""', "fill in: the column that says who was exposed")]
    # Two groups are likelier than several, and a small count is least likely.
    candidates = sorted(candidates, key=lambda column: (column.kind == NUMBER, len(column.levels) > 2))
    names = ", ".join(_yaml(column.name) for column in candidates[:_MOST_LISTED])
    more = f" and {len(candidates) - _MOST_LISTED:,} more" if len(candidates) > _MOST_LISTED else ""
    return [*lines, f"# It could be: {names}{more}"] if candidates else lines


def _outcome_lines(outcomes: list[Seen]) -> list[str]:
    remark = "confirm: measured after the campaign" if outcomes else "fill in: what was measured after it"
    roles = {"conversion": guesses.conversion_among(outcomes), "revenue": guesses.revenue_among(outcomes)}
    return [
        _remark(f"outcomes: [{', '.join(_yaml(column.name) for column in outcomes)}]", remark),
        *(f"{key}: {_yaml(column.name)}" for key, column in roles.items() if column),
    ]


def _covariate_line(column: Seen, like_treatment: bool) -> str:
    item = f"- {_yaml(column.name)}"
    if column.all_different:
        return _remark(f"  # {item}", "different in every row, so of no use")
    if guesses.came_after(column):
        return _remark(f"  # {item}", f"{column.kind}; its name suggests that it came after the campaign")
    if column.says(guesses.BEFORE):
        return _remark(f"  {item}", column.kind)
    if like_treatment or column.says(guesses.COST):
        return _remark(f"  # {item}", f"{column.kind}; it may describe the campaign itself")
    return _remark(f"  # {item}", column.kind)


def _remark(line: str, remark: str) -> str:
    return f"{line:<30}  # {remark}"


def _yaml(text: str) -> str:
    """Quoted unless it is plainly a word, for this reader and for an editor's."""
    plain = re.fullmatch(r"[A-Za-z][\w./-]*", text) and text.lower() not in ("null", "true", "false")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())

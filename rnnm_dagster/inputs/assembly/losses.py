"""What a source has lost since its last good reading: columns, their values, or rows."""

import hashlib
from collections.abc import Collection, Iterator

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.summary import Summary
from rnnm_dagster.messages import fold, listing, quote

# Fewer customers than this can leave a rare flag, or a small arm, by chance.
_FEW = 20
_ARMS = {"n_treated": "exposed customers", "n_control": "unexposed customers", "n_holdout": "holdout members"}
_SHOWN = 5


def refuse_losses(label: str, before: Summary, now: Summary, accepted: Collection[str]) -> None:
    """A broken export reads without error, and gives a confident wrong lift.

    The code that accepts a real change stands for these losses from this earlier reading, and for no others.
    """
    losses = dict([*_of_names(before, now), *_of_rows(before, now), *_of_values(before, now)])
    if not losses:
        return
    code = hashlib.sha256(repr((before.data_hash, sorted(losses))).encode()).hexdigest()[:8]
    if code not in accepted:
        said = list(losses.values())
        more = f"; and {len(said) - _SHOWN:,} more columns alike" if len(said) > _SHOWN else ""
        raise InputError(
            f"{label} has lost data since the last good refresh: {'; '.join(said[:_SHOWN])}{more}. Check "
            f"the export. If the change is real, add `accept: {code}` to the campaign in campaigns.yaml."
        )


def _of_names(before: Summary, now: Summary) -> Iterator[tuple[str, str]]:
    """Under other keys, a column may well be unused on purpose."""
    present = set(map(fold, now.names))
    vanished = [name for name in before.names if fold(name) not in present]
    if vanished and before.reading_hash == now.reading_hash:
        yield f"vanished {vanished}", f"it no longer has {listing(vanished)}"


def _of_rows(before: Summary, now: Summary) -> Iterator[tuple[str, str]]:
    if 2 * now.rows < before.rows:
        yield "rows", f"it has {now.rows:,} rows, and had {before.rows:,}"
    elif before.reading_hash == now.reading_hash:
        for arm, members in _ARMS.items():
            had, has = getattr(before, arm), getattr(now, arm)
            if had >= _FEW and 2 * has < had:
                yield arm, f"it has {has:,} {members}, and had {had:,}"


def _of_values(before: Summary, now: Summary) -> Iterator[tuple[str, str]]:
    earlier = {fold(name): column for name, column in before.columns.items()}
    for name, column in now.columns.items():
        if (old := earlier.get(fold(name))) is None or old.varied < _FEW:
            continue
        for state, had, has in (
            ("is empty", old.filled, column.filled),
            ("has one value", old.varied, column.varied),
        ):
            was, share = had / before.customers, has / now.customers
            if was - share > 0.5 or (share <= was / 10 and was * now.customers >= _FEW):
                yield (
                    f"column {name}",
                    f"{quote(name)} {state} in {1 - share:.1%} of rows, up from {1 - was:.1%}",
                )
                break

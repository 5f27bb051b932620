"""From typed covariates to standardised features, with a readable account of each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from .codes import FEW_VALUES, WIDE_GAP, acts_as_category, ordinary_range
from .design import Design
from .levels import RARE_BELOW, Levels, sort_levels
from .threads import kernel, thread_map

MAX_FEATURES = 20_000


class _Feature(NamedTuple):
    covariate: str
    feature: str
    kind: str
    centre: float = np.nan
    scale: float = np.nan
    note: str = ""
    values: NDArray | None = None  # a flag's packed bits, a number's raw values, or None when left out


@kernel
def _spread_flag(column: NDArray, packed: NDArray, bit: int) -> None:
    for row in range(len(packed)):
        packed[row] |= ((column[row >> 3] >> (row & 7)) & 1) << bit


def _flag(
    covariate: str, feature: str, kind: str, raised: NDArray, study: slice | NDArray, note: str = ""
) -> _Feature:
    counted = raised[study]
    share = np.count_nonzero(counted) / len(counted)
    if share in (0, 1):
        return _Feature(covariate, feature, "constant", note="the same for every customer, so left out")
    scale = (share * (1 - share) * len(counted) / (len(counted) - 1)) ** 0.5
    return _Feature(covariate, feature, kind, share, scale, note, np.packbits(raised, bitorder="little"))


def _encode_category(
    name: str, column: pd.Series, levels: Levels, study: slice | NDArray
) -> Iterator[_Feature]:
    codes, labels = column.cat.codes.to_numpy(), column.cat.categories
    flags = [
        _flag(name, f"{name} = {labels[code]}", "level", codes == code, study) for code in levels.flagged
    ]
    if levels.pooled:
        rare = np.isin(codes, [*levels.flagged, -1], invert=True)
        note = f"{levels.pooled:,} rare levels, pooled"
        flags.append(_flag(name, f"{name} = (rare)", "level", rare, study, note))
    if (codes[study] < 0).any() or not flags:
        flags.append(_flag(name, f"{name} is missing", "missing", codes < 0, study))
    if levels.shares is not None:
        for share in _encode_number(f"{name}: share targeted", levels.shares, "share", study):
            yield share._replace(covariate=name, note="stands for the levels that have no flag")
    # Of two levels, the first says nothing that the second does not.
    yield from flags[1:] if len(flags) == 2 else flags


def _encode_number(name: str, values: NDArray, kind: str, study: slice | NDArray) -> Iterator[_Feature]:
    low, high, note = values[study].min(), values[study].max(), ""
    if np.isnan(low):
        missing = np.isnan(values)
        yield _flag(name, f"{name} is missing", "missing", missing, study)
        if missing[study].all():
            return
        middle = np.nanquantile(values[study], 0.5, method="lower")
        values, note = np.where(missing, middle, values), "missing values take the median"
        low, high = values[study].min(), values[study].max()
    elif not isinstance(study, slice) and np.isnan(values).any():  # missing in the holdout alone
        values = np.where(np.isnan(values), np.quantile(values[study], 0.5, method="lower"), values)
    raised = values == high
    if np.count_nonzero(raised[study]) + np.count_nonzero(values[study] == low) >= len(raised[study]):
        yield _flag(name, name, "flag", raised, study, note)
        return
    # Rounded as shares of the range, so that neither the unit nor the order of summation reaches the encoded
    # values, which decide the row order.
    span = float(high) - float(low)
    offsets = (values[study] - np.float64(low)) / span
    middle = float(np.float32(offsets.mean()))
    offsets -= middle
    centre = float(low) + span * middle
    scale = span * float(np.float32(np.sqrt(offsets @ offsets / (len(offsets) - 1))))
    if not 0 < scale < np.inf:
        raise InputError(f'Covariate "{name}" has values too large or too small to standardise. Rescale it.')
    yield _Feature(name, name, kind, centre, scale, note, values)


class _Column(NamedTuple):
    features: list[_Feature]
    small: NDArray | None = None  # `Levels.small`
    levels: NDArray | None = None  # by customer, the rank of its level, where some levels have no flag


def _without_codes(
    name: str, values: NDArray, study: slice | NDArray, label: Callable[[float], str]
) -> tuple[NDArray, list[_Feature], NDArray]:
    """The values with the far ones replaced, a flag for each common far value, and the distinct others."""
    distinct, counts = np.unique(values[study], return_counts=True)
    distinct, counts = distinct[~np.isnan(distinct)], counts[~np.isnan(distinct)]
    if len(distinct) < 2:
        return values, [], distinct
    body = ordinary_range(distinct, counts)
    ordinary, far = distinct[body], np.r_[: body.start, body.stop : len(distinct)]
    low, high = float(ordinary[0]), float(ordinary[-1])
    if not len(far):
        reach = WIDE_GAP * (high - low)  # the holdout may have a code that no one else has
        if not isinstance(study, slice) and (
            np.nanmin(values) < low - reach or np.nanmax(values) > high + reach
        ):
            values = values.astype(float).clip(low - reach, high + reach)
        return values, [], ordinary
    middle = ordinary[np.searchsorted(np.cumsum(counts[body]), counts[body].sum() / 2)]
    cleaned, flags = values.clip(ordinary[0], ordinary[-1]), []
    for code in distinct[far[counts[far] >= RARE_BELOW]]:
        raised, note = values == code, "far from the other values, so flagged and given their median"
        flags.append(_flag(name, f"{name} = {label(code)}", "level", raised, study, note))
        cleaned[raised] = middle
    return cleaned, flags, ordinary


def _compact(codes: NDArray) -> NDArray:
    """From 0, which stands for a missing value."""
    return (codes.astype(np.int32) + 1).astype(np.min_scalar_type(int(codes.max()) + 1))


def _number_label(value: float) -> str:
    return str(value).removesuffix(".0")


def _encode_quantity(name: str, raw: NDArray, study: slice | NDArray, targeted: NDArray) -> _Column:
    """A whole number also gets a category's features, where the targeting treats it as one."""
    values, flags, distinct = _without_codes(name, raw, study, _number_label)
    features = [*flags, *_encode_number(name, values, "number", study)]
    if len(distinct) <= FEW_VALUES or np.any(distinct % 1):
        return _Column(features)
    codes, labels = pd.factorize(raw, sort=True)
    levels = _compact(codes)
    if not acts_as_category(levels[study], targeted[study]):
        return _Column(features, None, levels)
    column = pd.Series(pd.Categorical.from_codes(codes, pd.Index([_number_label(each) for each in labels])))
    category, named = _encode_levels(name, column, study, targeted), {each.feature for each in features}
    note = "the targeting treats this number as a category"
    added = [each._replace(note=each.note or note) for each in category.features if each.feature not in named]
    return category._replace(features=features + added)


def _encode_levels(name: str, column: pd.Series, study: slice | NDArray, targeted: NDArray) -> _Column:
    levels = sort_levels(column, study, targeted)
    features = list(_encode_category(name, column, levels, study))
    if not levels.pooled:
        return _Column(features)
    ranks = np.r_[pd.factorize(column.cat.categories.astype(str), sort=True)[0], -1]
    return _Column(features, levels.small, _compact(ranks[column.cat.codes.to_numpy()]))


def _encode_dates(name: str, column: pd.Series, study: slice | NDArray) -> _Column:
    moments = (column.dt.tz_convert(None) if column.dt.tz else column).to_numpy()
    days = (moments - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    days, flags, _ = _without_codes(
        name, days, study, lambda day: str(np.datetime64(round(day * 86_400), "s")).removesuffix("T00:00:00")
    )
    return _Column([*flags, *_encode_number(name, days, "days since 1970", study)])


def _encode_column(name: str, column: pd.Series, study: slice | NDArray, targeted: NDArray) -> _Column:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _encode_levels(name, column, study, targeted)
    if column.dtype.kind == "M":
        return _encode_dates(name, column, study)
    values = np.ascontiguousarray(column.to_numpy())
    if np.count_nonzero(raised := values == 1) == np.count_nonzero(values):
        return _Column([_flag(name, name, "flag", raised, study)])
    return _encode_quantity(name, values, study, targeted)


class Encoded(NamedTuple):
    design: Design
    account: pd.DataFrame  # a row for each feature: those of the design in its order, then those left out
    small_levels: dict[str, NDArray]  # `Levels.small`, for the categories that have any
    levels: list[NDArray]  # for each category or whole number with levels that have no flag, their ranks


def encode(covariates: pd.DataFrame, study: slice | NDArray, targeted: NDArray[np.float64]) -> Encoded:
    """Encode all rows by what the `study` rows show. `targeted` is as for `sort_levels`."""
    count = len(covariates)
    named = {str(name): column for name, column in covariates.items()}
    columns = sorted(named.items(), key=lambda item: (item[0].casefold(), item[0]))
    size = 5 * count  # a column is gone through several times
    encoded = list(thread_map(lambda item: _encode_column(item[0], item[1], study, targeted), columns, size))
    features = [feature for column in encoded for feature in column.features]
    small = {
        name: one.small for (name, _), one in zip(columns, encoded, strict=True) if one.small is not None
    }
    levels = [column.levels for column in encoded if column.levels is not None]
    used = [(feature, feature.values) for feature in features if feature.values is not None]
    if len(used) > MAX_FEATURES:
        raise InputError(
            f"The covariates make {len(used):,} features, and the limit is {MAX_FEATURES:,}. "
            "Name fewer covariates, or merge the levels of the categories."
        )
    flags = [pair for pair in used if pair[0].kind in ("flag", "level", "missing")]
    numbers = [pair for pair in used if pair[0].kind not in ("flag", "level", "missing")]

    packed = np.zeros((-(-len(flags) // 8), count), np.uint8)
    for place, (_, bits) in enumerate(flags):
        _spread_flag(bits, packed[place // 8], place % 8)
    standardised = np.empty((len(numbers), count), np.float32)
    for row, (feature, values) in zip(standardised, numbers, strict=True):
        row[:] = (values - np.float64(feature.centre)) / feature.scale
    shares, scales = np.array([(flag.centre, flag.scale) for flag, _ in flags]).reshape(-1, 2).T

    listed = [feature for feature, _ in flags + numbers] + [f for f in features if f.values is None]
    account = pd.DataFrame([feature[:-1] for feature in listed], columns=list(_Feature._fields[:-1]))
    return Encoded(Design(packed.T, shares.copy(), scales.copy(), standardised.T), account, small, levels)

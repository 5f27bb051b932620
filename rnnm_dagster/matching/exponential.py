"""The exponential in single precision. Calling libm's would keep a kernel's loop from being vectorised."""

import numpy as np

from .simd import multiply_add
from .threads import inlined

_LOG2_E, _LN_2 = np.float32(np.log2(np.e)), np.float32(np.log(2))
# Adding this rounds to a whole number, which then stands in the lowest bits.
_ROUNDER = np.float32(1.5 * 2**23)
_TAYLOR = tuple(1 / np.cumprod([1, *range(1, 7)], dtype=np.float32)[::-1])
# Smaller values would make denormal products, which are slow.
_REACH = np.float32(30)


@inlined
def exp(x: np.float32) -> np.float32:
    """To about six digits, with `x` held within ±30."""
    x = x if x > -_REACH else -_REACH
    x = x if x < _REACH else _REACH
    rounded = x * _LOG2_E + _ROUNDER
    rest, value = x - (rounded - _ROUNDER) * _LN_2, np.float32(0)
    for coefficient in _TAYLOR:
        value = multiply_add(value, rest, coefficient)
    return value * np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)

"""The encoded covariates, held compactly, and the products that the estimators need from them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .simd import SIMD_WIDTH, add, load, splat, store
from .threads import kernel, pieces, thread_map

# Row v holds the eight flags that the byte v stands for.
# The spare rows keep the tables of successive bytes from competing for the same lines of the cache.
_BYTE_ROWS = 256 + 9
_FLAGS_OF_BYTE = np.unpackbits(np.arange(_BYTE_ROWS).astype(np.uint8)[:, None], axis=1, bitorder="little")
_ROWS_PER_PIECE = 65536
_KURTOSIS_ROWS = 20_000


@kernel
def _add_lookups(packed: NDArray, table: NDArray, out: NDArray) -> None:
    """out[row] += Σ table[byte position, byte value], which projects eight flags with each addition."""
    width = table.shape[2]
    sums = np.empty(width, table.dtype)
    for row in range(len(packed)):
        for block in range(0, width, SIMD_WIDTH):
            total = splat(table, 0.0)
            for byte in range(packed.shape[1]):
                total = add(total, load(table, (byte * _BYTE_ROWS + packed[row, byte]) * width + block))
            store(sums, block, total)
        for column in range(out.shape[1]):
            out[row, column] += sums[column]


@kernel
def _byte_totals(packed: NDArray, weights: NDArray) -> NDArray:
    totals = np.zeros((packed.shape[1], _BYTE_ROWS))
    for row in range(len(packed)):
        weight = weights[row]
        if weight != 0:
            for byte in range(packed.shape[1]):
                totals[byte, packed[row, byte]] += weight
    return totals


@kernel
def _unpack(packed: NDArray, shares: NDArray, scales: NDArray, features: NDArray, out: NDArray) -> None:
    """Fill the rows of `out` for those `features` that are flags. `packed` is (bytes, n)."""
    for place, feature in enumerate(features):
        if feature < len(shares):
            own, bit = packed[feature // 8], np.uint8(1 << feature % 8)
            low, high = -shares[feature] / scales[feature], (1 - shares[feature]) / scales[feature]
            for row in range(len(own)):
                out[place, row] = high if own[row] & bit else low


@dataclass(frozen=True)
class Design:
    """A matrix of standardised features: first the flags, eight to a byte, then the numbers."""

    flags: NDArray[np.uint8]  # (n, ceil(flags / 8)), lowest bit first
    shares: NDArray[np.float64]  # the mean of each flag
    scales: NDArray[np.float64]  # the standard deviation of each flag
    numbers: NDArray[np.float32]  # (n, numbers), already standardised

    def __len__(self) -> int:
        return len(self.flags)

    @property
    def width(self) -> int:
        return len(self.shares) + self.numbers.shape[1]

    def take(self, rows: slice | NDArray) -> "Design":
        return replace(self, flags=self.flags[rows], numbers=self.numbers[rows])

    def dense(self, dtype: DTypeLike = np.float64) -> NDArray:
        """The whole matrix, (n, width)."""
        count = len(self.shares)
        matrix = np.empty((len(self), self.width), dtype)
        matrix[:, :count] = np.unpackbits(self.flags, axis=1, count=count, bitorder="little")
        matrix[:, :count] -= self.shares.astype(dtype)
        matrix[:, :count] /= self.scales.astype(dtype)
        matrix[:, count:] = self.numbers
        return matrix

    def columns(self, features: NDArray) -> NDArray[np.float64]:
        """Some of the matrix, transposed: (features, n)."""
        count, out = len(self.shares), np.empty((len(features), len(self)))
        _unpack(self.flags.T.copy(), self.shares, self.scales, features, out)
        out[features >= count] = self.numbers[:, features[features >= count] - count].T
        return out

    def variances(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """Of each feature, under shares of the rows that add up to one."""
        count, means = len(self.shares), self.totals(shares)
        raised, squares = means[:count] * self.scales + self.shares, np.zeros(self.numbers.shape[1])
        for piece in pieces(0, len(self), 2048):
            squares += shares[piece] @ self.numbers[piece] ** 2
        return np.concatenate([raised * (1 - raised) / self.scales**2, squares - means[count:] ** 2])

    def kurtosis(self) -> float:
        """Of the rows along a random direction, on average: 3 if they are normal. A flag counts as ±1."""
        some = self.numbers[:: max(1, len(self) // _KURTOSIS_ROWS)]
        squares = np.einsum("ij,ij->i", some, some).astype(float) + len(self.shares)
        return float(3 * self.width / (self.width + 2) * np.mean(squares**2) / (squares.mean() ** 2 or 1))

    def project(self, directions: NDArray) -> NDArray:
        """The matrix times `directions` (width, k), in their float type."""
        count, k = len(self.shares), directions.shape[1]
        out = np.zeros((len(self), k), directions.dtype)
        if self.numbers.shape[1]:
            for piece in pieces(0, len(self), _ROWS_PER_PIECE):
                np.matmul(self.numbers[piece], directions[count:], out=out[piece])
        if count:
            steps = np.zeros((self.flags.shape[1] * 8, -(-k // SIMD_WIDTH) * SIMD_WIDTH), directions.dtype)
            steps[:count, :k] = directions[:count] / self.scales[:, None]
            table = _FLAGS_OF_BYTE.astype(steps.dtype) @ steps.reshape(-1, 8, steps.shape[1])
            table[0] -= self.shares @ steps[:count]
            _add_lookups(self.flags, table, out)
        return out

    def totals(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each feature's sum over the rows, with these weights."""
        raised = (_byte_totals(self.flags, weights) @ _FLAGS_OF_BYTE).ravel()[: len(self.shares)]
        numbers = np.zeros(self.numbers.shape[1])
        for piece in pieces(0, len(self), 2048):
            numbers += weights[piece] @ self.numbers[piece]
        return np.concatenate([(raised - self.shares * weights.sum()) / self.scales, numbers])

    def cross_products(self, weights: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """XᵀWX, (width, width), for weights that are not negative."""

        def one(piece: slice) -> NDArray:
            block = self.take(piece).dense()
            if weights is not None:
                block *= np.sqrt(weights[piece])[:, None]
            return block.T @ block

        return sum(
            thread_map(one, pieces(0, len(self), 4096), len(self) * self.width),
            np.zeros((self.width, self.width)),
        )

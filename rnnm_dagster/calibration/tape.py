"""A PyTensor graph's value and gradient, from a list of steps that one small Numba loop runs.

PyTensor's own back ends compile every operation of a graph, which takes over 20 s for the bias model on a new
machine. The loop here is the same for every graph and size. It knows only the operations that the model uses.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numba
import numpy as np
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.basic import MergeOptimizer

from rnnm_dagster.calibration.frames import Floats

_LINEAR, _ADD, _SUB, _MUL, _DIV, _NEG, _SQRT, _LOG, _EXP, _SOFTPLUS, _EQ, _GE, _GT, _IF, _UNLESS = range(15)
_ELEMENTWISE = {
    **{"Add": _ADD, "Sub": _SUB, "Mul": _MUL, "TrueDiv": _DIV, "Neg": _NEG, "Sqrt": _SQRT, "Log": _LOG},
    **{"Exp": _EXP, "Softplus": _SOFTPLUS, "EQ": _EQ, "GE": _GE, "GT": _GT, "AND": _MUL},
}
# These only move numbers about, so PyTensor can run them on the numbers' positions.
_MOVES = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Join", "MakeVector", "Alloc"}
# Parameters are not checked, as in a model with `check_bounds=False`.
_UNCHANGED = {"Identity", "ViewOp", "SpecifyShape", "CheckParameterValue"}


class Tape:
    """The output as a function of one vector, which is the inputs end to end. Their shapes must be static.

    Every number has a position in one array. A step (code, left, right, into, length) fills the run of
    positions that starts at `into`: from the runs at `left` and `right`, or, if it is linear, by the links
    from number `left` to `right`. A link (source, target) adds its source, times a weight, to its target.
    """

    def __init__(self, inputs: Sequence[Any], output: Variable) -> None:
        graph = FunctionGraph(list(inputs), [output], clone=True)
        MergeOptimizer().rewrite(graph)
        self._numbers: list[Floats] = []
        self._steps: list[tuple[int, ...]] = []
        self._links, self._weights = [np.zeros((0, 2), np.uint32)], [np.zeros(0)]
        self._varying: dict[Any, Any] = {
            value: self._store(np.zeros(value.type.shape)) for value in graph.inputs
        }
        self.size = sum(map(len, self._numbers))
        self._fixed: dict[Any, Any] = {}
        for node in graph.toposort():
            if any(value in self._varying for value in node.inputs):
                self._varying[node.out] = None
            else:
                self._fixed[node.out] = _perform(node, list(map(self._constant, node.inputs)))
        self._output = self._positions(graph.outputs[0])

    def function(self) -> Callable[[Floats], Floats]:
        """Each thread needs one of its own."""
        *program, numbers, slopes = self._program()

        def evaluate(point: Floats) -> Floats:
            _forward(*program, numbers, slopes, point)
            return numbers[self._output]

        return evaluate

    def value_and_gradient(self) -> Callable[[Floats], tuple[float, Floats]]:
        """Of a scalar output. Each thread needs one of its own."""
        *program, numbers, slopes = self._program()
        return partial(
            _value_and_gradient, *program, numbers, slopes, np.empty_like(numbers), int(self._output)
        )

    def _program(self) -> tuple[Any, ...]:
        # With unsigned positions Numba does not test for negative ones.
        steps, numbers = np.array(self._steps, np.uint64).reshape(-1, 5), np.concatenate(self._numbers)
        links, weights = np.concatenate(self._links), np.concatenate(self._weights)
        return steps, links, weights, numbers, np.zeros((2, len(numbers)))

    def _constant(self, value: Any) -> Any:
        return self._fixed[value] if value.owner else value.data

    def _store(self, numbers: Any) -> Any:
        first = sum(map(len, self._numbers))
        self._numbers.append(np.ravel(numbers).astype(float))
        return np.arange(first, first + np.size(numbers)).reshape(np.shape(numbers))

    def _positions(self, value: Any) -> Any:
        if value not in self._varying:
            return self._store(self._constant(value))
        if self._varying[value] is None:
            self._varying[value] = np.asarray(self._record(value.owner))
        return self._varying[value]

    def _record(self, node: Any) -> Any:
        """Add the node's steps, and give the positions of its result."""
        name, inputs, op = _name(node), node.inputs, node.op
        if name in _UNCHANGED:
            return self._positions(inputs[0])
        if name in _MOVES:
            moved = [
                self._positions(value).astype(float)
                if value in self._varying or value.type.dtype.startswith("float")
                else self._constant(value)
                for value in inputs
            ]
            return np.asarray(_perform(node, moved)).astype(int)
        if name == "Sum":
            sources, weights = self._weighted(inputs[0])
            totals = self._store(np.zeros(sources.shape).sum(axis=op.axis, keepdims=True))
            return self._linear(sources, weights, totals, totals).squeeze(op.axis)
        if name == "AdvancedIncSubtensor" and inputs[0].type.ndim == 1 and not op.set_instead_of_inc:
            (base,) = self._runs(inputs[:1])
            totals = self._store(np.zeros(base.shape))
            self._linear(*self._weighted(inputs[1]), totals[self._constant(inputs[2])], totals)
            return self._step(_ADD, base, totals)
        if name == "Second":
            return self._runs(inputs)[1]
        if name == "Switch":
            test, yes, no = self._runs(inputs)
            return self._step(_ADD, self._step(_IF, test, yes), self._step(_UNLESS, test, no))
        if name == "Pow" and inputs[1] not in self._varying and np.all(self._constant(inputs[1]) == 2):
            base = self._runs(inputs)[0]
            return self._step(_MUL, base, base)
        if name in _ELEMENTWISE:
            step, parts = partial(self._step, _ELEMENTWISE[name]), self._runs(inputs)
            return reduce(step, parts) if len(parts) > 1 else step(parts[0], parts[0])
        raise NotImplementedError(f"The tape has no step for PyTensor's {op}.")

    def _broadcast(self, values: Sequence[Any]) -> Sequence[Any]:
        """The positions of those that vary, and the numbers of the others."""
        return np.broadcast_arrays(
            *(self._positions(value) if value in self._varying else self._constant(value) for value in values)
        )

    def _runs(self, values: Sequence[Any]) -> list[Any]:
        """The values, broadcast, each at consecutive positions."""
        runs = []
        for value, part in zip(values, self._broadcast(values), strict=True):
            if value not in self._varying:
                part = self._store(part)
            elif (np.diff(part.ravel()) != 1).any():
                copy = self._store(np.zeros(part.shape))
                part = self._linear(part, 1.0, copy, copy)
            runs.append(part)
        return runs

    def _weighted(self, value: Any) -> tuple[Any, Any]:
        """Positions and weights. A constant factor goes into the links, so a matrix product is one step."""
        factors = value.owner.inputs if value.owner and _name(value.owner) == "Mul" else []
        if [factor in self._varying for factor in factors] == [True, False]:
            sources, weights = self._broadcast(factors)
            return sources, weights
        return self._positions(value), 1.0

    def _linear(self, sources: Any, weights: Any, targets: Any, into: Any) -> Any:
        sources, weights, targets = map(np.ravel, np.broadcast_arrays(sources, weights, targets))
        first, used = sum(map(len, self._links)), weights != 0
        self._links.append(np.column_stack([sources, targets])[used].astype(np.uint32))
        self._weights.append(weights[used].astype(float))
        self._steps.append((_LINEAR, first, first + used.sum(), into.flat[0], into.size))
        return into

    def _step(self, code: int, left: Any, right: Any) -> Any:
        into = self._store(np.zeros(left.shape))
        self._steps.append((code, left.flat[0], right.flat[0], into.flat[0], into.size))
        return into


def _name(node: Any) -> str:
    name = type(node.op).__name__
    return type(node.op.scalar_op).__name__ if name == "Elemwise" else name


def _perform(node: Any, inputs: list[Any]) -> Any:
    result: list[Any] = [None]
    node.op.perform(node, inputs, [result])
    return result[0]


_compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def _forward(steps: Any, links: Any, weights: Floats, numbers: Floats, slopes: Floats, point: Floats) -> None:
    """Run the steps. slopes: each result's derivatives with respect to its two arguments."""
    for i in range(len(point)):
        numbers[i] = point[i]
    for step in range(len(steps)):
        code, left, right, into, length = steps[step]
        if code == _LINEAR:
            for i in range(length):
                numbers[into + i] = 0.0
            for i in range(left, right):
                numbers[links[i, 1]] += weights[i] * numbers[links[i, 0]]
        elif code in (_ADD, _SUB):
            sign = 1.0 if code == _ADD else -1.0
            for i in range(length):
                numbers[into + i] = numbers[left + i] + sign * numbers[right + i]
        elif code == _MUL:
            for i in range(length):
                numbers[into + i] = numbers[left + i] * numbers[right + i]
        elif code == _DIV:
            for i in range(length):
                inverse = 1 / numbers[right + i]
                ratio = numbers[left + i] * inverse
                numbers[into + i], slopes[0, into + i], slopes[1, into + i] = ratio, inverse, -ratio * inverse
        else:
            for i in range(length):
                at = into + i
                numbers[at], slopes[0, at], slopes[1, at] = _apply(
                    code, numbers[left + i], numbers[right + i]
                )


@_compiled
def _apply(code: int, a: float, b: float) -> tuple[float, float, float]:
    """The result, and its derivatives with respect to a and b."""
    if code == _NEG:
        return -a, -1.0, 0.0
    if code == _SQRT:
        return math.sqrt(a), 0.5 / math.sqrt(a), 0.0
    if code == _LOG:
        return math.log(a), 1 / a, 0.0
    if code == _EXP:
        return math.exp(a), math.exp(a), 0.0
    if code == _SOFTPLUS:
        value = (a if a > 0 else 0.0) + math.log1p(math.exp(-abs(a)))
        return value, math.exp(a - value), 0.0
    if code in (_IF, _UNLESS):
        return (b, 0.0, 1.0) if (a != 0) == (code == _IF) else (0.0, 0.0, 0.0)
    holds = a == b if code == _EQ else a >= b if code == _GE else a > b
    return 1.0 if holds else 0.0, 0.0, 0.0


@_compiled
def _value_and_gradient(
    steps: Any,
    links: Any,
    weights: Floats,
    numbers: Floats,
    slopes: Floats,
    pulls: Floats,
    output: int,
    point: Floats,
) -> tuple[float, Floats]:
    """Reverse-mode differentiation. pulls: the output's derivative with respect to each number."""
    _forward(steps, links, weights, numbers, slopes, point)
    for i in range(len(pulls)):
        pulls[i] = 0.0
    pulls[output] = 1.0
    for step in range(len(steps) - 1, -1, -1):
        code, left, right, into, length = steps[step]
        if code == _LINEAR:
            for i in range(left, right):
                pulls[links[i, 0]] += weights[i] * pulls[links[i, 1]]
            continue
        for side, (own, other) in enumerate(((left, right), (right, left))):
            if code in (_ADD, _SUB):
                sign = -1.0 if side and code == _SUB else 1.0
                for i in range(length):
                    pulls[own + i] += sign * pulls[into + i]
            elif code == _MUL:
                for i in range(length):
                    pulls[own + i] += numbers[other + i] * pulls[into + i]
            else:
                for i in range(length):
                    pulls[own + i] += slopes[side, into + i] * pulls[into + i]
    return numbers[output], pulls[: len(point)].copy()

"""A PyTensor graph's value and gradient, from a list of scalar steps that one small Numba loop runs.

PyTensor's own back ends compile every operation of a graph, which takes over 20 s for the bias model on a new
machine. The loop here is the same for every graph and size. It knows only the operations that the model uses.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numba
import numpy as np
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import MergeOptimizer

from rnnm_dagster.calibration.frames import Floats

_ADD, _SUB, _MUL, _DIV, _COPY, _NEG, _SQRT, _LOG, _EXP, _SOFTPLUS, _EQ, _GE, _GT, _IF, _UNLESS = range(15)
_ARITHMETIC = {
    **{"Add": _ADD, "Sub": _SUB, "Mul": _MUL, "TrueDiv": _DIV, "Neg": _NEG, "Sqrt": _SQRT},
    **{"Log": _LOG, "Exp": _EXP, "Softplus": _SOFTPLUS, "EQ": _EQ, "GE": _GE, "GT": _GT, "AND": _MUL},
}
# These only move numbers about, so PyTensor can run them on the numbers' positions.
_MOVES = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Join", "MakeVector", "Alloc"}
# Transforms keep every parameter within its bounds.
_UNCHANGED = {"Identity", "ViewOp", "CheckParameterValue", "SpecifyShape"}


class Tape:
    """The output as a function of one vector, which is the inputs end to end. Their shapes must be static.

    Every number has a position in one array, and a step adds a function of two of them to a third.
    """

    def __init__(self, inputs: Sequence[Any], output: Variable) -> None:
        graph = FunctionGraph(list(inputs), [output], clone=True)
        MergeOptimizer().rewrite(graph)
        self._numbers: list[Floats] = []
        self._steps: list[Any] = []
        self._varying: dict[Any, Any] = {
            value: self._store(np.zeros(value.type.shape)) for value in graph.inputs
        }
        self.size = sum(map(len, self._numbers))
        self._fixed: dict[Any, Any] = {}
        for node in graph.toposort():
            if not any(value in self._varying for value in node.inputs):
                self._fixed[node.out] = _perform(node, list(map(self._constant, node.inputs)))
            elif _name(node) in ("Shape", "Shape_i"):
                self._fixed[node.out] = _perform(node, [self._varying[node.inputs[0]]])
            else:
                self._varying[node.out] = None
        self._output = self._positions(graph.outputs[0])
        self._program = np.concatenate(self._steps), np.concatenate(self._numbers)

    def function(self) -> Callable[[Floats], Floats]:
        """Each thread needs one of its own."""
        (steps, start), output = self._program, self._output
        numbers, slopes = np.empty_like(start), np.empty((len(steps), 2))

        def evaluate(point: Floats) -> Floats:
            _forward(steps, start, numbers, slopes, point)
            return numbers[output]

        return evaluate

    def value_and_gradient(self) -> Callable[[Floats], tuple[float, Floats]]:
        """Of a scalar output. Each thread needs one of its own."""
        steps, start = self._program
        space = np.empty_like(start), np.empty((len(steps), 2)), np.empty_like(start)
        return partial(_value_and_gradient, steps, start, *space, int(self._output))

    def _constant(self, value: Any) -> Any:
        return self._fixed[value] if value.owner else value.data

    def _store(self, numbers: Any) -> Any:
        first = sum(map(len, self._numbers))
        self._numbers.append(np.ravel(numbers).astype(float))
        return first + np.arange(np.size(numbers)).reshape(np.shape(numbers))

    def _positions(self, value: Any) -> Any:
        if value not in self._varying:
            return self._store(self._constant(value))
        if self._varying[value] is None:
            self._varying[value] = np.asarray(self._record(value.owner))
        return self._varying[value]

    def _step(self, code: int, left: Any, right: Any, into: Any = None) -> Any:
        if into is None:
            into = self._store(np.zeros(np.broadcast_shapes(left.shape, right.shape)))
        step = np.stack(np.broadcast_arrays(code, left, right, into), axis=-1)
        self._steps.append(step.reshape(-1, 4).astype(np.uint32))
        return into

    def _record(self, node: Any) -> Any:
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
            code, left, right = self._summands(inputs[0])
            totals = self._store(np.zeros(left.shape).sum(axis=op.axis, keepdims=True))
            return self._step(code, left, right, totals).squeeze(op.axis)
        if name == "AdvancedIncSubtensor" and inputs[0].type.ndim == 1 and not op.set_instead_of_inc:
            base = self._positions(inputs[0])
            totals = self._step(_COPY, base, base)
            self._step(*self._summands(inputs[1]), totals[self._constant(inputs[2])])
            return totals
        parts = list(map(self._positions, inputs))
        if name == "Second":
            return np.broadcast_arrays(*parts)[1]
        if name == "Switch":
            parts = list(np.broadcast_arrays(*parts))
            return self._step(_UNLESS, parts[0], parts[2], self._step(_IF, parts[0], parts[1]))
        if name == "Pow" and inputs[1] not in self._varying and np.all(self._constant(inputs[1]) == 2):
            return self._step(_MUL, parts[0], parts[0])
        if name in _ARITHMETIC:
            step = partial(self._step, _ARITHMETIC[name])
            return reduce(step, parts) if len(parts) > 1 else step(parts[0], parts[0])
        raise NotImplementedError(f"The tape has no step for PyTensor's {op}.")

    def _summands(self, value: Any) -> tuple[int, Any, Any]:
        """A product goes straight into its sum, which halves the steps of a matrix product."""
        if (
            value in self._varying
            and value.owner
            and _name(value.owner) == "Mul"
            and len(value.owner.inputs) == 2
        ):
            left, right = np.broadcast_arrays(*map(self._positions, value.owner.inputs))
            return _MUL, left, right
        return _COPY, self._positions(value), self._positions(value)


def _name(node: Any) -> str:
    name = type(node.op).__name__
    return type(node.op.scalar_op).__name__ if name == "Elemwise" else name


def _perform(node: Apply, inputs: list[Any]) -> Any:
    result: list[Any] = [None]
    node.op.perform(node, inputs, [result])
    return result[0]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _forward(steps: Any, start: Floats, numbers: Floats, slopes: Floats, point: Floats) -> None:
    """Run the steps, and keep each one's derivatives with respect to its two arguments."""
    for i in range(len(start)):
        numbers[i] = start[i]
    for i in range(len(point)):
        numbers[i] = point[i]
    for i in range(len(steps)):
        code, a, b = steps[i, 0], numbers[steps[i, 1]], numbers[steps[i, 2]]
        if code == _MUL:
            value, by_a, by_b = a * b, b, a
        elif code == _ADD:
            value, by_a, by_b = a + b, 1.0, 1.0
        elif code == _SUB:
            value, by_a, by_b = a - b, 1.0, -1.0
        elif code == _DIV:
            by_a = 1 / b
            value, by_b = a * by_a, -a * by_a * by_a
        elif code == _COPY:
            value, by_a, by_b = a, 1.0, 0.0
        elif code == _NEG:
            value, by_a, by_b = -a, -1.0, 0.0
        elif code == _SQRT:
            value = math.sqrt(a)
            by_a, by_b = 0.5 / value, 0.0
        elif code == _LOG:
            value, by_a, by_b = math.log(a), 1 / a, 0.0
        elif code == _EXP:
            value = math.exp(a)
            by_a, by_b = value, 0.0
        elif code == _SOFTPLUS:
            value = (a if a > 0 else 0.0) + math.log1p(math.exp(-abs(a)))
            by_a, by_b = math.exp(a - value), 0.0
        elif code == _EQ:
            value, by_a, by_b = 1.0 if a == b else 0.0, 0.0, 0.0
        elif code == _GE:
            value, by_a, by_b = 1.0 if a >= b else 0.0, 0.0, 0.0
        elif code == _GT:
            value, by_a, by_b = 1.0 if a > b else 0.0, 0.0, 0.0
        elif (a != 0) == (code == _IF):
            value, by_a, by_b = b, 0.0, 1.0
        else:
            value, by_a, by_b = 0.0, 0.0, 0.0
        numbers[steps[i, 3]] += value
        slopes[i, 0], slopes[i, 1] = by_a, by_b


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _value_and_gradient(
    steps: Any, start: Floats, numbers: Floats, slopes: Floats, pulls: Floats, output: int, point: Floats
) -> tuple[float, Floats]:
    """Reverse-mode differentiation. pulls: the output's derivative with respect to each number."""
    _forward(steps, start, numbers, slopes, point)
    for i in range(len(pulls)):
        pulls[i] = 0.0
    pulls[output] = 1.0
    for i in range(len(steps) - 1, -1, -1):
        pull = pulls[steps[i, 3]]
        pulls[steps[i, 1]] += pull * slopes[i, 0]
        pulls[steps[i, 2]] += pull * slopes[i, 1]
    return numbers[output], pulls[: len(point)].copy()

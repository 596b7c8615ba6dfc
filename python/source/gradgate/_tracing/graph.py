"""Builds the graph that reference/graph/graph.hpp defines. A Value is a strided view of a node."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, Union

Shape = tuple[int, ...]
Operand = Union["Value", float]
Lowering = TypeVar("Lowering", bound=Callable[..., Any])

DECISIONS = {"floor", "less", "equal", "near", "tied_share", "argsort"}
KEEP_WHOLE = {"copy", "detach", "negate", "add", "subtract", "multiply", "maximum", "scan"}
COPIED_OPERANDS = {"copy": slice(1), "gather": slice(1), "select": slice(1, 3)}

# By the name of an ATen op. Each takes the graph and then the op's arguments.
LOWERINGS: dict[str, Callable[..., Any]] = {}


class UnsupportedReference(ValueError):
    """The reference does something that gradgate has no bound for."""


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def dense_strides(shape: Sequence[int]) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def broadcast_shape(shapes: Iterable[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if shape != result:
            rank = max(len(shape), len(result))
            pairs = zip(*((1,) * (rank - len(one)) + one for one in (shape, result)), strict=True)
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result


class Value:
    __slots__ = ("graph", "node", "offset", "shape", "strides", "is_whole")

    def __init__(
        self, graph: "Graph", node: int, offset: int, shape: Shape, strides: Shape, is_whole: bool
    ) -> None:
        self.graph, self.node, self.offset = graph, node, offset
        self.shape, self.strides = shape, strides
        self.is_whole = is_whole  # Its type is an integer or a boolean.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(extent == 1 or stride == dense for extent, stride, dense in steps)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def axes(self, dims: Sequence[int] | int | None) -> list[int]:
        """None and no axes both mean all, as in PyTorch."""
        listed = [dims] if isinstance(dims, int) else dims or range(self.rank)
        return sorted({dim % self.rank for dim in listed}) if self.rank else []

    def spec(self) -> list[Any]:
        return [self.node, self.offset if self.size else 0, self.shape, self.strides]

    # Views.

    def strided(self, shape: Iterable[int], strides: Iterable[int], moved: int = 0) -> "Value":
        return Value(
            self.graph, self.node, self.offset + moved, tuple(shape), tuple(strides), self.is_whole
        )

    def as_real(self) -> "Value":
        return Value(self.graph, self.node, self.offset, self.shape, self.strides, False)

    def expand(self, shape: Sequence[int]) -> "Value":
        if self.shape == shape:
            return self
        added = len(shape) - self.rank
        kept = (
            0 if extent == 1 else stride
            for extent, stride in zip(self.shape, self.strides, strict=True)
        )
        return self.strided(shape, (*(0,) * added, *kept))

    def permute(self, order: Sequence[int]) -> "Value":
        return self.strided(
            (self.shape[axis] for axis in order), (self.strides[axis] for axis in order)
        )

    def moved(self, source: int, destination: int) -> "Value":
        order = list(range(self.rank))
        order.insert(self.axis(destination), order.pop(source))
        return self.permute(order)

    def unsqueeze(self, dim: int) -> "Value":
        at = dim % (self.rank + 1)
        return self.strided(
            (*self.shape[:at], 1, *self.shape[at:]), (*self.strides[:at], 0, *self.strides[at:])
        )

    def squeeze(self, axes: Iterable[int]) -> "Value":
        """Takes the first element along each of these axes."""
        dropped = {self.axis(axis) for axis in axes}
        return self.permute([axis for axis in range(self.rank) if axis not in dropped])

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> "Value":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, step * strides[axis]
        return self.strided(shape, strides, start * self.strides[axis])

    def reshape(self, shape: Sequence[int]) -> "Value":
        dense = self if self.is_dense else self.graph.apply("copy", self)
        return dense.strided(shape, dense_strides(shape))

    def along(self, axis: int, rank: int) -> "Value":
        """A vector, to be broadcast along one axis of a tensor."""
        before, after = axis % rank, rank - 1 - axis % rank
        return self.strided(
            (1,) * before + self.shape + (1,) * after, (0,) * before + self.strides + (0,) * after
        )

    # Arithmetic. Python's numbers are constants.

    def map(self, primitive: str) -> "Value":
        return self.graph.apply(primitive, self)

    def equals(self, other: Operand) -> "Value":
        return self.graph.apply("equal", self, other)

    def __neg__(self) -> "Value":
        return self.map("negate")

    def __invert__(self) -> "Value":
        return self.equals(0)

    def __add__(self, other: Operand) -> "Value":
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return self.graph.apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Value":
        return self.graph.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return self.graph.apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.graph.apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Value":
        return self.graph.apply("divide", other, self)

    def __lt__(self, other: Operand) -> "Value":
        return self.graph.apply("less", self, other)

    def __gt__(self, other: Operand) -> "Value":
        return self.graph.apply("less", other, self)

    __radd__, __rmul__ = __add__, __mul__


def plain_number(value: float) -> float | str:
    return float(value) if math.isfinite(value) else str(value)


class Graph:
    def __init__(self, wide_dtype: str) -> None:
        self.wide_dtype = wide_dtype  # In which kernels keep their statistics.
        self.nodes: list[dict[str, Any]] = []
        self.sources: list[int] = []  # For each node, a bit for each input that it depends on.
        self.origins: list[int] = []  # Likewise, for each input whose elements it holds unchanged.
        self.limits: dict[
            int, int
        ] = {}  # By an input's bit, the extent that its indices count along.
        self.structured = 0  # The inputs whose values are read by Python, or must not repeat.
        self.results: list[Any] = []  # What PyTorch gave for the op that is being lowered.
        self._numbers: dict[tuple[str, bool], Value] = {}

    @property
    def shape(self) -> Shape:
        """Of that op's first result."""
        return tuple(self.results[0].shape)

    def add(
        self,
        primitive: str,
        shape: Sequence[int],
        operands: Sequence[Value] = (),
        is_whole: bool = False,
        **further: Any,
    ) -> Value:
        node = {"op": primitive, "size": math.prod(shape), "of": [one.spec() for one in operands]}
        self.nodes.append(node | further | ({"whole": True} if is_whole else {}))
        sources = 1 << len(self.sources) if primitive == "input" else 0
        for one in operands:
            sources |= self.sources[one.node]
        self.sources.append(sources)
        origins = sources if primitive == "input" else 0
        for one in operands[COPIED_OPERANDS.get(primitive, slice(0))]:
            origins |= self.origins[one.node]
        self.origins.append(origins)
        return Value(self, len(self.nodes) - 1, 0, tuple(shape), dense_strides(shape), is_whole)

    def constants(self, values: Sequence[float], is_whole: bool = False) -> Value:
        return self.add(
            "constant", [len(values)], (), is_whole, values=list(map(plain_number, values))
        )

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        key = repr(operand), isinstance(operand, int)
        if key not in self._numbers:
            self._numbers[key] = self.constants([operand], key[1]).squeeze([0])
        return self._numbers[key]

    def iota(self, count: int) -> Value:
        return self.add("iota", [count], (), True)

    def apply(
        self, primitive: str, *operands: Operand, is_whole: bool = False, **further: Any
    ) -> Value:
        """A pointwise primitive, or one along the last axis. The operands are broadcast."""
        values = [self.value(one) for one in operands]
        shape = broadcast_shape(one.shape for one in values)
        if primitive in KEEP_WHOLE or primitive == "select":
            is_whole = all(one.is_whole for one in values[primitive == "select" :])
        is_whole = is_whole or primitive in DECISIONS
        return self.add(
            primitive, shape, [one.expand(shape) for one in values], is_whole, **further
        )

    def where(self, condition: Value, a: Operand, b: Operand) -> Value:
        return self.apply("select", condition, a, b)

    def maximum(self, a: Operand, b: Operand) -> Value:
        return self.apply("maximum", a, b)

    def minimum(self, a: Operand, b: Operand) -> Value:
        return -self.maximum(-a, -b)

    def target(self, shape: Sequence[int]) -> Value:
        """A new buffer. Views of it say where a reduction writes."""
        return Value(self, 0, 0, tuple(shape), dense_strides(shape), False)

    def reduce(
        self,
        primitive: str,
        shape: Sequence[int],
        operands: Sequence[Value],
        targets: Sequence[Value],
    ) -> Value:
        is_whole = all(one.is_whole for one in operands)
        return self.add(primitive, shape, operands, is_whole, into=[one.spec() for one in targets])

    def place(self, shape: Sequence[int], value: Value, target: Value) -> Value:
        """Zeros, with the value added through the target."""
        return self.reduce("sum", shape, [value.expand(target.shape)], [target])

    def overwrite(self, base: Value, value: Value, target: Value) -> Value:
        is_written = self.place(base.shape, self.value(1), target)
        return self.where(is_written, self.place(base.shape, value, target), base)

    def gather(self, source: Value, index: Value) -> Value:
        """Each element of the view, moved by so many elements of its buffer."""
        shape = broadcast_shape([source.shape, index.shape])
        return self.add(
            "gather", shape, [source.expand(shape), index.expand(shape)], source.is_whole
        )

    def scatter(
        self, primitive: str, shape: Sequence[int], values: Value, index: Operand, target: Value
    ) -> Value:
        common = broadcast_shape([values.shape, self.value(index).shape, target.shape])
        operands = [values.expand(common), self.value(index).expand(common)]
        return self.reduce(primitive, shape, operands, [target.expand(common)])

    def note_index(self, index: Value, extent: int) -> None:
        origins = self.origins[index.node]
        self.limits[origins] = min(extent, self.limits.get(origins, extent))

    def text(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> str:
        return json.dumps({"format": 1, "inputs": inputs, "outputs": outputs, "nodes": self.nodes})

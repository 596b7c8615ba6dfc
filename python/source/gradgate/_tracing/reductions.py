"""Reductions, scans, sorting and the softmaxes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .graph import LOWERINGS, Graph, Value, lowers
from .pointwise import absolute, is_infinite, log_add_exp, power, saved_logarithm, saving_error

Dims = Sequence[int] | int | None


def reduced_shape(x: Value, dims: Dims) -> list[int]:
    axes = x.axes(dims)
    return [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]


def count_of(x: Value, dims: Dims) -> int:
    return math.prod(x.shape[axis] for axis in x.axes(dims))


# These keep the reduced axes. The recorder gives each result the shape that PyTorch's has.


def total(x: Value, dims: Dims) -> Value:
    shape = reduced_shape(x, dims)
    return x.graph.place(shape, x, x.graph.target(shape).expand(x.shape))


def mean(x: Value, dims: Dims) -> Value:
    return total(x, dims) / count_of(x, dims)


def largest(x: Value, dims: Dims) -> Value:
    shape = reduced_shape(x, dims)
    return x.graph.scatter("scatter_max", shape, x, 0, x.graph.target(shape))


def rows_of(x: Value, dims: Dims) -> Value:
    """With the reduced axes joined into the last."""
    axes = x.axes(dims)
    others = [axis for axis in range(x.rank) if axis not in axes]
    moved = x.permute(others + axes)
    return (
        moved if len(axes) == 1 else moved.reshape([*moved.shape[: len(others)], count_of(x, dims)])
    )


def from_rows(rows: Value, x: Value, dim: int) -> Value:
    return rows.moved(-1, dim) if x.rank else rows


def take(rows: Value, places: Value) -> Value:
    first = rows.narrow(-1, 0, 1)
    return rows.graph.gather(first, places if rows.strides[-1] == 1 else places * rows.strides[-1])


def shifted_logits(x: Value, dims: Dims) -> tuple[Value, Value]:
    top = largest(x.map("detach"), dims)
    shift = x.graph.where(is_infinite(top), 0, top)
    return x - shift, shift


@lowers("logsumexp")
def log_sum_exp(g: Graph, x: Value, dims: Dims, *_: Any) -> Value:
    logits, shift = shifted_logits(x, dims)
    return saved_logarithm(total(logits.map("exp"), dims), shift) + shift


@lowers("_softmax")
def softmax(g: Graph, x: Value, dim: int, *_: Any, is_safe: bool = False) -> Value:
    """A safe one gives zeros for a row that is all masked."""
    logits, shift = shifted_logits(x, dim)
    powers = logits.map("exp")
    sums = total(powers, dim)
    sums = sums + sums * saving_error(sums.map("log"), shift)
    return powers / (g.where(sums.equals(0), 1, sums) if is_safe else sums)


@lowers("_log_softmax")
def log_softmax(g: Graph, x: Value, dim: int, *_: Any) -> Value:
    logits, shift = shifted_logits(x, dim)
    return logits - saved_logarithm(total(logits.map("exp"), dim), shift)


@lowers("var_mean")
def variance_and_mean(
    g: Graph, x: Value, dims: Dims = None, correction: float | None = None
) -> tuple[Value, Value]:
    centre = mean(x, dims)
    centred = x - centre
    freedom = max(count_of(x, dims) - (1 if correction is None else correction), 0)
    return total(centred * centred, dims) / freedom, centre


def root_of(x: Value, degree: float = 2) -> Value:
    """With a gradient of 0 at 0, as PyTorch's norms have."""
    g, is_zero = x.graph, x.equals(0)
    return g.where(is_zero, 0, power(g, g.where(is_zero, 1, x), 1 / degree))


@lowers("linalg_vector_norm")
def norm(g: Graph, x: Value, order: float = 2, dims: Dims = None, *_: Any) -> Value:
    if order == 0:
        return total(~x.equals(0), dims)
    if math.isinf(order):
        return largest(absolute(x), dims) if order > 0 else -largest(-absolute(x), dims)
    if order == 1:
        return total(absolute(x), dims)
    return root_of(total(x * x if order == 2 else power(g, absolute(x), order), dims), order)


def doubling_scan(rows: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Any associative scan in log n steps, whose gradient is then right at zeros too."""
    g, length, distance = rows.graph, rows.shape[-1], 1
    while distance < length:
        count = length - distance
        later = combine(rows.narrow(-1, 0, count), rows.narrow(-1, distance, count))
        rows = joined(g, [rows.narrow(-1, 0, distance), later], -1)
        distance *= 2
    return rows


@lowers("cat")
def joined(g: Graph, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = [one for one in parts if one.shape != (0,)] or parts  # PyTorch skips those at any rank.
    shape = list(parts[0].shape)
    shape[dim] = sum(one.shape[dim] for one in parts)
    targets, start = [], 0
    for one in parts:
        targets.append(g.target(shape).narrow(dim, start, one.shape[dim]))
        start += one.shape[dim]
    return g.reduce("sum", shape, parts, targets)


@lowers("prod")
def product(g: Graph, x: Value, dim: Dims = None, *_: Any) -> Any:
    rows = rows_of(x, dim)
    while (length := rows.shape[-1]) > 1:
        half = length // 2
        pairs = rows.narrow(-1, 0, half) * rows.narrow(-1, half, half)
        rows = joined(g, [pairs, rows.narrow(-1, length - 1, 1)], -1) if length % 2 else pairs
    return rows if length else 1


def order_of(rows: Value, is_descending: bool) -> Value:
    return (-rows if is_descending else rows).map("argsort")


def in_order(rows: Value, is_descending: bool) -> tuple[Value, Value]:
    """The values and their places. The gradient of any of several tied ones may go to any other."""
    g, length = rows.graph, rows.shape[-1]
    places = order_of(rows, is_descending)
    values = take(rows, places)
    if length < 2 or rows.is_whole:
        return values, places
    is_new = ~g.apply("near", values.narrow(-1, 0, length - 1), values.narrow(-1, 1, length - 1))
    groups = joined(g, [is_new.narrow(-1, 0, 1) * 0, is_new], -1).map("scan")

    def over_group(terms: Value) -> Value:
        return take(
            g.scatter(
                "scatter_add", rows.shape, terms, groups, g.target(rows.shape).narrow(-1, 0, 1)
            ),
            groups,
        )

    share = g.apply("divide", 1, over_group(g.value(1)), is_whole=True)
    finite = g.where(is_infinite(values), 0, values)
    spread = (share.map("tied_share") - share) * over_group(finite - finite.map("detach"))
    return g.where(share < 1, values + spread, values), places


@lowers("topk")
def top(
    g: Graph, x: Value, count: int, dim: int = -1, is_descending: bool = True, *_: Any
) -> list[Value]:
    both = in_order(rows_of(x, dim), is_descending)
    return [from_rows(one.narrow(-1, 0, min(count, one.shape[-1])), x, dim) for one in both]


@lowers("sort")
def ordered(
    g: Graph, x: Value, dim: int = -1, descending: bool = False, stable: Any = None
) -> list[Value]:
    return top(g, x, x.size, dim, descending)


@lowers("kthvalue")
def ranked(g: Graph, x: Value, rank: int, dim: Dims = -1, *_: Any) -> list[Value]:
    return [one.narrow(-1, rank - 1, 1) for one in in_order(rows_of(x, dim), False)]


def place_of_largest(x: Value, dim: Dims) -> Value:
    return order_of(rows_of(x, dim), True).narrow(-1, 0, 1)


@lowers("max")
def maximum(g: Graph, x: Value, dim: Dims = None, *_: Any) -> Any:
    return largest(x, dim), place_of_largest(x, dim)


@lowers("min")
def minimum(g: Graph, x: Value, dim: Dims = None, *_: Any) -> Any:
    return -largest(-x, dim), place_of_largest(-x, dim)


def running_maximum(g: Graph, x: Value, dim: int) -> tuple[Value, Value]:
    rows = rows_of(x, dim)
    tops = doubling_scan(rows, g.maximum)
    places = doubling_scan(g.where(rows < tops, 0, g.iota(rows.shape[-1])), g.maximum)
    return from_rows(tops, x, dim), from_rows(places, x, dim)


@lowers("cummin")
def running_minimum(g: Graph, x: Value, dim: int) -> tuple[Value, Value]:
    tops, places = running_maximum(g, -x, dim)
    return -tops, places


def scan_by(combine: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda g, x, dim: from_rows(doubling_scan(rows_of(x, dim), combine), x, dim)


@lowers("std_mean")
def deviation_and_mean(
    g: Graph, x: Value, dims: Dims = None, correction: float | None = None
) -> tuple[Value, Value]:
    variance, centre = variance_and_mean(g, x, dims, correction)
    return root_of(variance), centre


LOWERINGS.update(
    _safe_softmax=lambda g, x, dim, *_: softmax(g, x, dim, is_safe=True),
    sum=lambda g, x, dims=None, *_: total(x, dims),
    mean=lambda g, x, dims=None, *_: mean(x, dims),
    var=variance_and_mean,
    std=deviation_and_mean,
    amax=lambda g, x, dims=None, *_: largest(x, dims),
    amin=lambda g, x, dims=None, *_: -largest(-x, dims),
    argmax=lambda g, x, dim=None, *_: place_of_largest(x, dim),
    argmin=lambda g, x, dim=None, *_: place_of_largest(-x, dim),
    any=lambda g, x, dims=None, *_: ~x.equals(0) if dims == [] else total(~x.equals(0), dims) > 0,
    all=lambda g, x, dims=None, *_: ~x.equals(0) if dims == [] else ~total(x.equals(0), dims),
    median=lambda g, x, dim=None, *_: ranked(g, x, (count_of(x, dim) + 1) // 2, dim)
    if x.size
    else (math.nan, 0),
    cumsum=lambda g, x, dim: from_rows(rows_of(x, dim).map("scan"), x, dim),
    cumprod=scan_by(lambda a, b: a * b),
    logcumsumexp=scan_by(lambda a, b: log_add_exp(a.graph, a, b)),
    cummax=running_maximum,
)

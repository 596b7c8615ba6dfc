"""Gathers, scatters and the ops that rearrange."""

import math
from collections.abc import Sequence
from typing import Any

from .graph import LOWERINGS, Graph, Operand, UnsupportedReference, Value, broadcast_shape, lowers
from .pointwise import scaled
from .reductions import joined, total

Selection = tuple[Value, Value]  # A view, and how far each of its elements is moved in its buffer.


def with_an_axis(x: Value) -> Value:
    return x if x.rank else x.unsqueeze(0)


def along_axis(x: Value, dim: int, index: Value) -> Selection:
    """The elements that torch.gather reads."""
    x, index = with_an_axis(x), with_an_axis(index)
    x.graph.note_index(index, x.shape[dim])
    strides = list(x.strides)
    strides[dim] = 0
    return x.strided(index.shape, strides), scaled(x.graph, index, x.strides[dim])


def by_indices(x: Value, indices: Sequence[Value | None]) -> Selection:
    """The elements of x[indices]. The recorder has turned masks into indices."""
    g = x.graph
    given = {axis: one for axis, one in enumerate(indices) if one is not None}
    common = broadcast_shape(one.shape for one in given.values())
    moves = g.value(0)
    for axis, index in given.items():
        g.note_index(index, x.shape[axis])
        moves = moves + (index + (index < 0) * x.shape[axis]) * x.strides[axis]
    rest = x.squeeze(given)
    at = min(given) if max(given) - min(given) == len(given) - 1 else 0
    view = rest.strided(
        (*rest.shape[:at], *common, *rest.shape[at:]),
        (*rest.strides[:at], *[0] * len(common), *rest.strides[at:]),
    )
    for _ in rest.shape[at:]:
        moves = moves.unsqueeze(-1)
    return view, moves


def on_axis(x: Value, dim: int, index: Value) -> Selection:
    x = with_an_axis(x)
    return by_indices(x, [None] * x.axis(dim) + [with_an_axis(index)])


def scattered(
    x: Value, selection: Selection, values: Operand, method: str = "put", includes_x: bool = True
) -> Value:
    """x with the values written through a selection from a new buffer of its shape."""
    g, (target, moves) = x.graph, selection
    terms = g.value(values).expand(target.shape)

    def reduce(primitive: str, some: Value) -> Value:
        return g.scatter(primitive, x.shape, some, moves, target)

    if method in ("add", "sum") and includes_x:
        return x + reduce("scatter_add", terms)
    counts = reduce("scatter_add", g.value(1))
    if method == "put":  # The last write to an element stays.
        g.structured |= (
            g.sources[moves.node] if isinstance(values, Value) and values.size > 1 else 0
        )
        last = g.maximum(reduce("scatter_max", g.iota(terms.size).reshape(terms.shape)), 0)
        result = g.gather(terms.reshape([terms.size]).squeeze([0]), last) if terms.size else x
    elif method in ("amax", "amin"):
        sign = 1 if method == "amax" else -1
        result = reduce("scatter_max", terms if sign == 1 else -terms)
        result = g.maximum(result, x if sign == 1 else -x) if includes_x else result
        result = result if sign == 1 else -result
    elif method in ("sum", "mean"):
        result = reduce("scatter_add", terms) + (x if includes_x else 0)
        result = result / g.maximum(counts + int(includes_x), 1) if method == "mean" else result
    else:
        return NotImplemented  # type: ignore[no-any-return]
    return g.where(counts, result, x)


def cut_to(source: Operand, index: Value) -> Operand:
    if not isinstance(source, Value):
        return source
    return with_an_axis(source).strided(with_an_axis(index).shape, with_an_axis(source).strides)


@lowers("scatter", "scatter_reduce")
def scatter(
    g: Graph,
    x: Value,
    dim: int,
    index: Value,
    source: Operand,
    reduce: str = "put",
    include_self: bool = True,
) -> Value:
    if index.size == 0:
        return x
    return scattered(
        x, along_axis(g.target(x.shape), dim, index), cut_to(source, index), reduce, include_self
    )


@lowers("index_reduce")
def reduce_on_axis(
    g: Graph,
    x: Value,
    dim: int,
    index: Value,
    source: Operand,
    reduce: str,
    include_self: bool = True,
) -> Value:
    return scattered(x, on_axis(g.target(x.shape), dim, index), source, reduce, include_self)


@lowers("index_put", "_unsafe_index_put", "_index_put_impl")
def put_by_indices(
    g: Graph,
    x: Value,
    indices: Sequence[Value | None],
    values: Value,
    accumulates: bool = False,
    *_: Any,
) -> Value:
    selection = by_indices(g.target(x.shape), indices)
    values = values.squeeze(range(values.rank - selection[0].rank))
    return scattered(x, selection, values, "add" if accumulates else "put")


@lowers("put")
def put_flat(g: Graph, x: Value, index: Value, source: Value, accumulates: bool = False) -> Value:
    return put_by_indices(g, x.reshape([x.size]), [index], source.reshape(index.shape), accumulates)


@lowers("masked_scatter")
def masked_scatter(g: Graph, x: Value, mask: Value, source: Value) -> Value:
    flat = mask.expand(g.shape).reshape([math.prod(g.shape)])
    places = g.maximum(flat.map("scan") - 1, 0).reshape(g.shape)
    return (
        g.where(mask, g.gather(source.reshape([source.size]).squeeze([0]), places), x)
        if source.size
        else x
    )


@lowers("embedding")
def embedding(
    g: Graph, weight: Value, index: Value, padding: int = -1, scales_by_count: bool = False, *_: Any
) -> Any:
    if scales_by_count:
        raise UnsupportedReference("scale_grad_by_freq, which makes the gradient no derivative")
    rows = g.gather(*by_indices(weight, [index]))
    return (
        rows
        if padding < 0
        else g.where(index.equals(padding).unsqueeze(-1), rows.map("detach"), rows)
    )


@lowers("flip", "rev")
def flip(g: Graph, x: Value, dims: Sequence[int]) -> Value:
    for axis in x.axes(dims) if dims else []:
        x = x.narrow(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


@lowers("repeat")
def repeat(g: Graph, x: Value, counts: Sequence[int]) -> Value:
    x = x.expand((1,) * (len(counts) - x.rank) + x.shape)
    shape = [extent for pair in zip(counts, x.shape, strict=True) for extent in pair]
    return x.strided(shape, [step for stride in x.strides for step in (0, stride)])


def padded(x: Value, sides: Sequence[tuple[int, int]], fill: float = 0) -> Value:
    """Along the last axes. A negative amount crops."""
    g, first = x.graph, x.rank - len(sides)
    if not any(before or after for before, after in sides):
        return x
    shape = [
        *x.shape[:first],
        *(extent + sum(pair) for extent, pair in zip(x.shape[first:], sides, strict=True)),
    ]
    target = g.target(shape)
    for axis, (before, after) in enumerate(sides, first):
        count = max(x.shape[axis] + min(before, 0) + min(after, 0), 0)
        x, target = (
            x.narrow(axis, max(-before, 0), count),
            target.narrow(axis, max(before, 0), count),
        )
    return (
        g.overwrite(g.value(fill).expand(shape), x, target) if fill else g.place(shape, x, target)
    )


@lowers("constant_pad_nd")
def pad(g: Graph, x: Value, amounts: Sequence[int], fill: float = 0) -> Value:
    return padded(x, list(zip(amounts[::2], amounts[1::2], strict=True))[::-1], fill)


@lowers("slice_scatter")
def slice_scatter(
    g: Graph,
    x: Value,
    source: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    places = range(x.shape[dim])[start:end:step]
    return g.overwrite(x, source, g.target(x.shape).narrow(dim, places.start, len(places), step))


def triangle(g: Graph, x: Value, diagonal: int, is_upper: bool) -> Value:
    rows, columns = g.iota(x.shape[-2]).unsqueeze(1) + diagonal, g.iota(x.shape[-1])
    return g.where(columns < rows if is_upper else columns > rows, 0, x)


LOWERINGS.update(
    gather=lambda g, x, dim, index, sparse_grad=False: g.gather(*along_axis(x, dim, index))
    if index.size
    else 0,
    index=lambda g, x, indices: g.gather(*by_indices(x, indices)),
    _unsafe_index=lambda g, x, indices: g.gather(*by_indices(x, indices)),
    index_select=lambda g, x, dim, index: g.gather(*on_axis(x, dim, index)),
    take=lambda g, x, index: g.gather(*by_indices(x.reshape([x.size]), [index])),
    scatter_add=lambda g, x, dim, index, source: scatter(g, x, dim, index, source, "add"),
    index_add=lambda g, x, dim, index, source, alpha=1: reduce_on_axis(
        g, x, dim, index, scaled(g, source, alpha), "add"
    ),
    index_copy=lambda g, x, dim, index, source: reduce_on_axis(g, x, dim, index, source, "put"),
    index_fill=lambda g, x, dim, index, value: reduce_on_axis(g, x, dim, index, value, "put"),
    select_scatter=lambda g, x, source, dim, at: g.overwrite(
        x, source, g.target(x.shape).narrow(dim, at % x.shape[dim], 1).squeeze([dim])
    ),
    stack=lambda g, parts, dim=0: joined(g, [one.unsqueeze(dim) for one in parts], dim),
    tril=lambda g, x, diagonal=0: triangle(g, x, diagonal, False),
    triu=lambda g, x, diagonal=0: triangle(g, x, diagonal, True),
    trace=lambda g, x: total(x.strided([min(x.shape)], [sum(x.strides)]), None),
)

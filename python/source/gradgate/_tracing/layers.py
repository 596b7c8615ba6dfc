"""Matrix products, convolution and pooling in any number of dimensions, and distances."""

import math
from collections.abc import Sequence
from typing import Any

from .graph import LOWERINGS, Graph, UnsupportedReference, Value, broadcast_shape, lowers
from .indexing import padded
from .pointwise import scaled
from .reductions import largest, norm, place_of_largest, total


def contraction(shape: Sequence[int], a: Value, b: Value, target: Value) -> Value:
    common = broadcast_shape([a.shape, b.shape, target.shape])
    return a.graph.reduce(
        "product", shape, [a.expand(common), b.expand(common)], [target.expand(common)]
    )


@lowers("mm", "bmm")
def matrix_product(g: Graph, a: Value, b: Value) -> Value:
    shape = [*a.shape[:-1], b.shape[-1]]
    return contraction(shape, a.unsqueeze(-1), b.unsqueeze(-3), g.target(shape).unsqueeze(-2))


@lowers("_scaled_mm")
def scaled_product(
    g: Graph,
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    *_: Any,
    **__: Any,
) -> Value:
    if (
        scale_result is not None
        or scale_a.size not in (1, a.shape[0])
        or scale_b.size not in (1, b.shape[1])
    ):
        raise UnsupportedReference("_scaled_mm with other scales than a tensor's or a row's")
    product = matrix_product(
        g, a * scale_a.reshape([scale_a.size, 1]), b * scale_b.reshape([1, scale_b.size])
    )
    return product if bias is None else product + bias


def with_term(g: Graph, product: Value, term: Value, beta: float, alpha: float) -> Value:
    return (
        scaled(g, product, alpha)
        if beta == 0
        else scaled(g, product, alpha) + scaled(g, term, beta)
    )


def times_vector(g: Graph, a: Value, vector: Value) -> Value:
    return matrix_product(g, a, vector.unsqueeze(1)).squeeze([1])


def for_each_axis(values: Sequence[int] | int, rank: int) -> list[int]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * rank if len(listed) == 1 else listed


def windows(
    x: Value,
    counts: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Value:
    """The last axes of x become one for each window's place, and then one for each of its taps."""
    first = x.rank - len(kernel)
    steps = [
        step * factor
        for factors in (stride, dilation)
        for step, factor in zip(x.strides[first:], factors, strict=True)
    ]
    return x.strided([*x.shape[:first], *counts, *kernel], [*x.strides[:first], *steps])


def in_groups(x: Value, axis: int, groups: int) -> Value:
    size, step = x.shape[axis] // groups, x.strides[axis]
    return x.strided(
        [*x.shape[:axis], groups, size, *x.shape[axis + 1 :]],
        [*x.strides[:axis], size * step, *x.strides[axis:]],
    )


@lowers("convolution", "_convolution")
def convolution(g: Graph, x: Value, weight: Value, bias: Value | None, *geometry: Any) -> Value:
    """Its axes are the image, group, narrow channel, wide channel, places and taps."""
    rank, kernel = x.rank - 2, weight.shape[2:]
    stride, padding, dilation = (for_each_axis(one, rank) for one in geometry[:3])
    is_transposed, groups = geometry[3], geometry[5]
    filters = in_groups(weight, 0, groups)
    for _ in kernel:
        filters = filters.unsqueeze(3)

    def wide(image: Value, counts: Sequence[int]) -> Value:
        return in_groups(windows(image, counts, kernel, stride, dilation), 1, groups).unsqueeze(2)

    def narrow(image: Value) -> Value:
        view = in_groups(image, 1, groups).unsqueeze(3)
        return view.strided(view.shape + (1,) * rank, view.strides + (0,) * rank)

    if is_transposed:
        shape = [
            *g.shape[:2],
            *(extent + 2 * side for extent, side in zip(g.shape[2:], padding, strict=True)),
        ]
        y = contraction(shape, narrow(x), filters, wide(g.target(shape), x.shape[2:]))
        for axis, side in enumerate(padding, 2):
            y = y.narrow(axis, side, g.shape[axis])
    else:
        image = padded(x, [(side, side) for side in padding])
        y = contraction(g.shape, wide(image, g.shape[2:]), filters, narrow(g.target(g.shape)))
    return y if bias is None else y + bias.along(1, y.rank)


class Pool:
    def __init__(
        self, g: Graph, rank: int, kernel: Any, stride: Any, padding: Any, dilation: Any = 1
    ) -> None:
        self.counts, self.taps = g.shape[-rank:], list(range(-rank, 0))
        self.kernel, self.stride, self.padding, self.dilation = (
            for_each_axis(one, rank) for one in (kernel, stride or kernel, padding, dilation)
        )

    def windows(self, x: Value, fill: float, is_padded: bool = False) -> Value:
        """A last window may overhang the padding."""
        sides = []
        for axis, extent in enumerate(x.shape[-len(self.taps) :]):
            before = 0 if is_padded else self.padding[axis]
            reach = (
                (self.counts[axis] - 1) * self.stride[axis]
                + (self.kernel[axis] - 1) * self.dilation[axis]
                + 1
            )
            sides.append((before, max(reach - before - extent, 0)))
        return windows(padded(x, sides, fill), self.counts, self.kernel, self.stride, self.dilation)


def with_places_of_maxima(values: Value, places: Value, taps: Sequence[int]) -> tuple[Value, Value]:
    """`places` has the place in its plane of each element of one plane's windows."""
    g, count = values.graph, math.prod(values.shape[axis] for axis in taps)
    rows = places.reshape([*places.shape[: -len(taps)], count])
    return largest(values, taps), g.gather(rows.narrow(-1, 0, 1), place_of_largest(values, taps))


def plane_of(x: Value, rank: int) -> Value:
    return x.graph.iota(math.prod(x.shape[-rank:])).reshape(x.shape[-rank:])


def max_pool(
    g: Graph,
    rank: int,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> Any:
    pool = Pool(g, rank, kernel, stride, padding, dilation)
    return with_places_of_maxima(
        pool.windows(x, -math.inf), pool.windows(plane_of(x, rank), 0), pool.taps
    )


def average_pool(
    g: Graph,
    rank: int,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    pool = Pool(g, rank, kernel, stride, padding)
    plane = [
        extent + 2 * side * counts_padding
        for extent, side in zip(x.shape[-rank:], pool.padding, strict=True)
    ]
    counts = total(pool.windows(g.value(1).expand(plane), 0, counts_padding), pool.taps)
    return total(pool.windows(x, 0), pool.taps) / (divisor or counts)


def adaptive_windows(x: Value, counts: Sequence[int]) -> tuple[Value, Value]:
    """Windows of the largest size, and which of their elements are in the true ones."""
    g, rank = x.graph, len(counts)
    moves = is_inside = None
    for axis, count in enumerate(counts):
        extent, stride = x.shape[axis - rank], x.strides[axis - rank]
        spans = [
            (place * extent // count, -((place + 1) * extent // -count)) for place in range(count)
        ]
        starts, ends = (
            g.constants([one[side] for one in spans], True).along(axis, 2 * rank) for side in (0, 1)
        )
        places = starts + g.iota(max((end - start for start, end in spans), default=0)).along(
            rank + axis, 2 * rank
        )
        own = g.minimum(places, ends - 1) * stride
        moves = own if moves is None else moves + own
        is_inside = places < ends if is_inside is None else is_inside * (places < ends)
    assert moves is not None and is_inside is not None
    origins = x.strided(x.shape[:-rank] + (1,) * 2 * rank, x.strides[:-rank] + (0,) * 2 * rank)
    return g.gather(origins, moves), is_inside


def adaptive_average(g: Graph, rank: int, x: Value, *_: Any) -> Value:
    values, is_inside = adaptive_windows(x, g.shape[-rank:])
    return total(g.where(is_inside, values, 0), range(-rank, 0)) / total(is_inside, range(-rank, 0))


def adaptive_max(g: Graph, rank: int, x: Value, *_: Any) -> Any:
    values, is_inside = adaptive_windows(x, g.shape[-rank:])
    places = adaptive_windows(plane_of(x, rank), g.shape[-rank:])[0]
    return with_places_of_maxima(g.where(is_inside, values, -math.inf), places, range(-rank, 0))


POOLS = {
    "max_pool{}d_with_indices": max_pool,
    "avg_pool{}d": average_pool,
    "_adaptive_avg_pool{}d": adaptive_average,
    "adaptive_max_pool{}d": adaptive_max,
}
for pattern, pooling in POOLS.items():
    for dimensions in 2, 3:  # PyTorch pools one dimension as two.
        LOWERINGS[pattern.format(dimensions)] = (
            lambda g, *arguments, pooling=pooling, rank=dimensions: pooling(g, rank, *arguments)
        )


@lowers("_pdist_forward")
def distances_within(g: Graph, x: Value, order: float = 2) -> Value:
    pairs = [(one, other) for one in range(x.shape[0]) for other in range(one + 1, x.shape[0])]
    a, b = (
        g.gather(
            x.squeeze([0]),
            g.constants([pair[side] * x.strides[0] for pair in pairs], True).unsqueeze(1),
        )
        for side in (0, 1)
    )
    return norm(g, a - b, order, -1)


LOWERINGS.update(
    mv=times_vector,
    dot=lambda g, a, b: times_vector(g, a.unsqueeze(0), b),
    vdot=lambda g, a, b: times_vector(g, a.unsqueeze(0), b),
    addmm=lambda g, term, a, b, beta=1, alpha=1: with_term(
        g, matrix_product(g, a, b), term, beta, alpha
    ),
    baddbmm=lambda g, term, a, b, beta=1, alpha=1: with_term(
        g, matrix_product(g, a, b), term, beta, alpha
    ),
    addbmm=lambda g, term, a, b, beta=1, alpha=1: with_term(
        g, total(matrix_product(g, a, b), 0).squeeze([0]), term, beta, alpha
    ),
    addmv=lambda g, term, a, b, beta=1, alpha=1: with_term(
        g, times_vector(g, a, b), term, beta, alpha
    ),
    _cdist_forward=lambda g, a, b, order, *_: norm(g, a.unsqueeze(-2) - b.unsqueeze(-3), order, -1),
)

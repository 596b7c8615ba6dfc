"""Writes check's shape, shapes and sizes in the engine's notation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy

Extent = int | range | Sequence[int] | None

MOST_ELEMENTS = 1 << 40


def extents_text(argument: str, extent: Any) -> str:
    if isinstance(extent, range):
        if not extent or extent.step < 0 or extent[0] < 0 or extent[-1] > MOST_ELEMENTS:
            raise ValueError(
                f"{argument} holds {extent!r}; extents must rise, from 0 to at most 2^40"
            )
        if len(extent) > 2:
            return f"{extent[0]},{extent[1]},...,{extent[-1]}"
    listed = list(extent) if isinstance(extent, Iterable) else [extent]
    if not listed or not all(isinstance(one, int | numpy.integer) for one in listed):
        raise TypeError(
            f"{argument} holds {extent!r}, and not a number, a range or a list of numbers"
        )
    if not all(0 <= one <= MOST_ELEMENTS for one in listed):
        raise ValueError(f"{argument} holds {extent!r}; extents must be from 0 to at most 2^40")
    return ",".join(map(str, listed))


def shape_constraints(
    shape: Sequence[Extent] | None, shapes: str | None, sizes: Mapping[str, Extent] | None
) -> dict[str, str]:
    if not isinstance(shapes, str | None):
        raise TypeError(f'shapes is {shapes!r}, and not text such as "B D, D"')
    if not isinstance(sizes, Mapping | None):
        raise TypeError(f'sizes is {sizes!r}, and not a mapping such as {{"D": [64, 128]}}')
    rules = [
        f"{name}={extents_text('sizes', extent)}"
        for name, extent in (sizes or {}).items()
        if extent is not None
    ]
    if shape is not None:
        if shapes is not None:
            raise ValueError("give shape or shapes, and not both")
        labels = [f"shape[{axis}]" for axis in range(len(shape))]
        shapes = " ".join(labels) or "()"
        rules += [
            f"{label}={extents_text('shape', extent)}"
            for label, extent in zip(labels, shape, strict=True)
            if extent is not None
        ]
    return {"shapes": shapes or "", "sizes": "; ".join(rules)}

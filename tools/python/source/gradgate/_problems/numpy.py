from collections.abc import Callable
from typing import Any

import numpy

from .._results import WrongElement
from .._signature import name_of
from . import REAL_TYPES, Array, Problem, listed


def is_real(value: Any) -> bool:
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return False
    if numpy.iscomplexobj(value):
        raise NotImplementedError("complex arrays are checked only in PyTorch")
    return value.dtype.name in REAL_TYPES


def to_array(value: Any) -> Array:
    array = numpy.asarray(value)
    if not is_real(array):
        raise TypeError(f"{type(value).__name__} of {array.dtype} is not a floating-point array")
    return Array(array.astype(numpy.float64), array.dtype.name)


def to_numpy(array: Array) -> Any:
    return array.values.astype(array.dtype)


class Function(Problem):
    def __init__(
        self, function: Callable[..., Any], arguments: list[Any], backward: Callable[..., Any]
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._backward = backward
        places = [place for place, one in enumerate(arguments) if is_real(one)]
        super().__init__(places, [to_array(arguments[place]) for place in places])

    def _moved(self, point: list[Array]) -> list[Any]:
        changed = dict(zip(self.places, map(to_numpy, point), strict=True))
        return [changed.get(place, one) for place, one in enumerate(self._arguments)]

    def evaluate(self, point: list[Array]) -> dict[int, Array]:
        with numpy.errstate(all="ignore"):  # The check also steps outside the domain.
            results = self._function(*self._moved(point))
        return {
            place: to_array(one)
            for place, one in enumerate(listed(results))
            if is_real(one) or isinstance(one, float)
        }

    def backward(self, point: list[Array], upstream: list[Array]) -> list[Array]:
        with numpy.errstate(all="ignore"):
            gradients = listed(self._backward(*map(to_numpy, upstream), *self._moved(point)))
        if len(gradients) <= self.places[-1]:
            raise ValueError(f"it gave no gradient for argument {self.places[-1]}")
        return [to_array(gradients[place]) for place in self.places]

    def gradient_lines(self, name: str, wrong: WrongElement) -> list[str]:
        return [
            f"upstream = [numpy.zeros(shape) for shape in {self.output_shapes}]",
            f"upstream[{self.output_places.index(wrong.output or 0)}][{wrong.output_index}] = 1",
            f"gradient = {name_of(self._backward)}(*upstream, *inputs)",
            f"if isinstance(gradient, tuple | list): gradient = gradient[{wrong.input}]",
        ]

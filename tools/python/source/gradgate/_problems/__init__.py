"""Each framework's function and gradient, over the plain arrays that the engine moves."""

import abc
from dataclasses import dataclass
from typing import Any

import numpy
from numpy.typing import NDArray

from .._results import WrongElement

REAL_TYPES = ("float64", "float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Array:
    values: NDArray[numpy.float64]
    dtype: str  # The type that they were computed in.


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


class Problem(abc.ABC):
    def __init__(self, places: list[int], point: list[Array]) -> None:
        self.places = places  # Of the differentiated arrays, among the arguments.
        self.point = point
        self.output_places: list[int] = []
        self.output_shapes: list[tuple[int, ...]] = []
        self.has_one_result = True

    def forward(self, point: list[Array]) -> list[Array]:
        outputs = self.evaluate(point)
        # Away from the point, the engine refuses results of other shapes.
        if not self.output_places:
            self.output_places = list(outputs)
            self.output_shapes = [one.values.shape for one in outputs.values()]
        return list(outputs.values())

    @abc.abstractmethod
    def evaluate(self, point: list[Array]) -> dict[int, Array]:
        """The differentiable results, by their places."""

    @abc.abstractmethod
    def backward(self, point: list[Array], upstream: list[Array]) -> list[Array]: ...

    def restore(self) -> None:
        """Undoes what the check did to the user's arguments."""

    @abc.abstractmethod
    def gradient_lines(self, name: str, wrong: WrongElement) -> list[str]:
        """They define `gradient` from `inputs`, for an upstream gradient of one element."""

    def snippet(self, name: str, wrong: WrongElement) -> str:
        if wrong.output is None:
            return f"# Element {list(wrong.index)} of the gradient of input {wrong.input} is wrong."
        shown = f"print(gradient[{wrong.index}])  # Should be {wrong.differences:.9g}."
        lines = [
            "# With inputs as the tuple of arguments:",
            *self.gradient_lines(name, wrong),
            shown,
        ]
        return "\n".join(lines)

    def result_source(self, call: str, wrong: WrongElement) -> str:
        return call if self.has_one_result else f"{call}[{wrong.output}]"

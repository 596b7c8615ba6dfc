"""Each framework's function and gradient, over the plain arrays that the engine moves."""

import abc
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy import float64, generic, ndarray  # The name numpy is that of a module here.
from numpy.typing import NDArray

from .._nesting import Leaf, holds
from .._results import WrongElement
from .._wire import REAL_TYPES


@dataclass(frozen=True)
class Array:
    values: NDArray[float64]
    dtype: str  # The type that they were computed in.


@dataclass(frozen=True)
class Place:
    """Where a tensor is among the arguments, the parameters or the results."""

    number: int  # As WrongElement has it.
    path: str  # An expression: "inputs[1][0]", "result['y']".
    label: str  # For messages.

    @staticmethod
    def of_input(leaf: Leaf, number: int) -> "Place":
        path = "inputs" + leaf.path
        return Place(number, path, f"input {number}" if leaf.path == f"[{number}]" else path)

    @staticmethod
    def of_output(leaf: Leaf, number: int) -> "Place":
        path = "result" + leaf.path
        return Place(number, path, f"output {number}" if leaf.path in ("", f"[{number}]") else path)


class Refusal(BaseException):
    """Carries the error for a result that cannot be checked, which is no fault of the function."""


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def is_torch_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_jax_array(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_numpy_array(value: Any) -> bool:
    return isinstance(value, ndarray | generic)


def is_inexact(value: Any) -> bool:
    """For an array of any framework."""
    is_array = is_numpy_array(value) or is_torch_tensor(value) or is_jax_array(value)
    return is_array and any(kind in str(value.dtype) for kind in ("float", "complex"))


def is_variable(value: Any) -> bool:
    """Whether its own framework would differentiate it."""
    return bool(value.requires_grad) if is_torch_tensor(value) else is_inexact(value)


def refuse_hidden(place: Place, value: Any, is_wanted: Callable[[Any], bool]) -> None:
    """For a leaf that the problem does not take."""
    kind = type(value).__name__
    if is_wanted(value):
        if "complex" in str(value.dtype) and not is_torch_tensor(value):
            raise NotImplementedError(f"{place.label} is complex, which is checked only in PyTorch")
        raise TypeError(
            f"{place.label} cannot be checked: its type is {kind} of {value.dtype}, "
            f"and not this framework's {', '.join(REAL_TYPES)}"
        )
    if not is_torch_tensor(value) and not is_jax_array(value) and holds(value, is_wanted):
        raise TypeError(
            f"{place.label} cannot be checked: its type is {kind}, which holds tensors; "
            "put them in a tuple, a list, a dict or a dataclass, "
            "or close over them if they are constants"
        )


def owner_of(function: Callable[..., Any]) -> tuple[Any, str]:
    """What would hold a function's parameters, and the path to that from the function."""
    if isinstance(function, functools.partial):
        owner, path = owner_of(function.func)
        return owner, ".func" + path
    return (function.__self__, ".__self__") if hasattr(function, "__self__") else (function, "")


class Problem(abc.ABC):
    def __init__(self, inputs: list[Place], point: list[Array]) -> None:
        self.inputs = inputs  # Of the differentiated arrays.
        self.point = point
        self.outputs: list[Place] = []
        self.output_shapes: list[tuple[int, ...]] = []
        self.left_out: list[str] = []  # What has no gradient to check, and why.
        self.has_snippets = True
        self._has_run = False

    def forward(self, point: list[Array]) -> list[Array]:
        outputs = self.evaluate(point)
        # Away from the point, the engine refuses results of other shapes.
        if not self._has_run:
            self.outputs = list(outputs)
            self.output_shapes = [one.values.shape for one in outputs.values()]
            self._has_run = True
        return list(outputs.values())

    def leave_out(self, place: Place, value: Any) -> None:
        """Takes a leaf of the result that is not checked, and refuses or notes it if it counts."""
        if self._has_run:
            return
        if isinstance(value, Iterator):
            raise Refusal(TypeError(f"{place.label} cannot be checked: it is an iterator"))
        if isinstance(value, float | complex) and not is_numpy_array(value):
            self.left_out.append(f"{place.label}, a Python number, has no gradient")
            return
        try:
            refuse_hidden(place, value, is_inexact)
        except (TypeError, NotImplementedError) as error:
            raise Refusal(error) from None

    @abc.abstractmethod
    def evaluate(self, point: list[Array]) -> dict[Place, Array]:
        """The differentiable results."""

    @abc.abstractmethod
    def backward(self, point: list[Array], upstream: list[Array]) -> list[Array]: ...

    def second_order(self, upstream: list[Array]) -> "Problem":
        """The gradient as a function of the inputs and of these upstream gradients."""
        raise NotImplementedError("order=2 needs PyTorch or JAX, which differentiate a backward")

    def with_labels(self, second: "Problem") -> "Problem":
        upstreams = [
            Place(one.number, f"upstream of {one.path}", f"the upstream gradient of {one.label}")
            for one in self.outputs
        ]
        second.inputs = [*self.inputs, *upstreams]
        second.has_snippets = False
        return second

    def restore(self) -> None:
        """Undoes what the check did to the user's arguments."""

    @abc.abstractmethod
    def gradient_lines(self, name: str, input: int, output: int, index: Any) -> list[str]:
        """They define `gradient` from `inputs`, for an upstream gradient of one element.

        The numbers count self.inputs and self.outputs. Empty where that takes more than a few.
        """

    def snippet(self, name: str, wrong: WrongElement) -> str:
        input = [one.path for one in self.inputs].index(wrong.input_path)
        lines = []
        if wrong.output_path is not None and self.has_snippets:
            output = [one.path for one in self.outputs].index(wrong.output_path)
            lines = self.gradient_lines(name, input, output, wrong.output_index)
        if not lines:
            label = self.inputs[input].label
            return f"# Element {list(wrong.index)} of the gradient of {label} is wrong."
        shown = f"print(gradient[{wrong.index}])  # Should be {wrong.differences:.9g}."
        return "\n".join(["# With inputs as the tuple of arguments:", *lines, shown])

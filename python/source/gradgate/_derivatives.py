"""The gradient of a function of several tensors as another such function, in any framework."""

from collections.abc import Callable, Sequence
from typing import Any

from ._frameworks import Framework

Tensors = Callable[..., Sequence[Any]]


def gradient_of(
    framework: Framework, function: Tensors, outputs: Sequence[int], wanted: Sequence[int]
) -> Tensors:
    """It takes an upstream gradient for each of those outputs and then the inputs, and gives the
    gradients of the wanted inputs, or None for one that has none."""

    def chosen(*inputs: Any) -> list[Any]:
        results = function(*inputs)
        return [results[place] for place in outputs]

    return lambda *given: framework.pull_back(
        chosen, given[len(outputs) :], wanted, given[: len(outputs)]
    )

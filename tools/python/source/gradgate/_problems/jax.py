from collections.abc import Callable
from typing import Any

import jax
import numpy

from .._results import WrongElement
from . import REAL_TYPES, Array, Problem


def is_real(value: Any) -> bool:
    if not isinstance(value, jax.Array | numpy.ndarray):
        return False
    if jax.numpy.iscomplexobj(value):
        raise NotImplementedError("complex arrays are checked only in PyTorch")
    return str(value.dtype) in REAL_TYPES


def to_array(value: Any) -> Array:
    array = jax.numpy.asarray(value)
    return Array(numpy.asarray(array).astype(numpy.float64), str(array.dtype))


def to_jax(array: Array) -> Any:
    return jax.numpy.asarray(array.values.astype(array.dtype))


class Function(Problem):
    """Arguments and results may be pytrees, and places count their leaves."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        self._function = function
        self._leaves, self._tree = jax.tree.flatten(arguments)
        places = [place for place, one in enumerate(self._leaves) if is_real(one)]
        super().__init__(places, [to_array(self._leaves[place]) for place in places])

    def _results(self, *moved: Any) -> dict[int, Any]:
        changed = dict(zip(self.places, moved, strict=True))
        leaves = [changed.get(place, one) for place, one in enumerate(self._leaves)]
        results = jax.tree.leaves(self._function(*jax.tree.unflatten(self._tree, leaves)))
        return {place: one for place, one in enumerate(results) if is_real(one)}

    def evaluate(self, point: list[Array]) -> dict[int, Array]:
        return {place: to_array(one) for place, one in self._results(*map(to_jax, point)).items()}

    def backward(self, point: list[Array], upstream: list[Array]) -> list[Array]:
        results, pull_back = jax.vjp(self._results, *map(to_jax, point))
        gradients = pull_back(dict(zip(results, map(to_jax, upstream), strict=True)))
        return [to_array(gradient) for gradient in gradients]

    def gradient_lines(self, name: str, wrong: WrongElement) -> list[str]:
        leaves = f"[*leaves[:{wrong.input}], leaf, *leaves[{wrong.input + 1}:]]"
        result = f"jax.tree.leaves({name}(*tree.unflatten({leaves})))[{wrong.output}]"
        return [
            "leaves, tree = jax.tree.flatten(inputs)",
            f"element = lambda leaf: {result}[{wrong.output_index}]",
            f"gradient = jax.grad(element)(leaves[{wrong.input}])",
        ]

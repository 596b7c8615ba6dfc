import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy

from .._nesting import Container, Keys, Leaf, holds, leaves_of, open_container, replaced
from .._signature import name_of
from .._wire import REAL_TYPES
from . import Array, Place, Problem, is_inexact, is_variable, owner_of, refuse_hidden


def is_real(value: Any) -> bool:
    is_array = isinstance(value, jax.Array | numpy.ndarray | numpy.generic)
    return is_array and str(value.dtype) in REAL_TYPES


def is_real_input(value: Any) -> bool:
    return is_real(value) and not isinstance(value, numpy.generic)  # A number is a constant.


def open_tree(value: Any) -> Container | None:
    """One level of a pytree, or of a container that JAX does not know."""
    if jax.tree_util.all_leaves([value]):
        return open_container(value)
    children, tree = jax.tree_util.tree_flatten_with_path(value, lambda one: one is not value)
    members = [
        Leaf((place,), jax.tree_util.keystr(path), child)
        for place, (path, child) in enumerate(children)
    ]
    return Container(members, tree.unflatten)


def to_array(value: Any) -> Array:
    array = jax.numpy.asarray(value)
    return Array(numpy.asarray(array).astype(numpy.float64), str(array.dtype))


def to_jax(array: Array) -> Any:
    return jax.numpy.asarray(array.values.astype(array.dtype))


def as_tree(function: Callable[..., Any]) -> Any:
    """A method's object becomes a member, so that its arrays can be replaced."""
    if inspect.ismethod(function):
        return jax.tree_util.Partial(function.__func__, function.__self__)
    if type(function) is functools.partial:
        return jax.tree_util.Partial(
            lambda inner, *rest, **named: inner(
                *function.args, *rest, **function.keywords, **named
            ),
            as_tree(function.func),
        )
    return function


class Function(Problem):
    """Numbers count leaves. If the function is a pytree itself, as a module is, its own follow."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        self._call = [arguments, as_tree(function)]
        self._keys: list[Keys] = []
        places, point, left_out = [], [], []
        owner, owner_path = owner_of(function)
        own_paths = iter(leaves_of(owner, open_tree))
        for number, leaf in enumerate(leaves_of(self._call, open_tree)):
            is_argument = leaf.keys[0] == 0
            if is_argument:
                place = Place.of_input(Leaf(leaf.keys[1:], leaf.path[3:], None), number)
            else:
                path = next(own_paths, leaf).path
                label = f"parameter {path.removeprefix('.')}"
                place = Place(number, name_of(function) + owner_path + path, label)
            if is_real_input(leaf.value):
                self._keys.append(leaf.keys)
                places.append(place)
                point.append(to_array(leaf.value))
            elif leaf.value is owner and not is_argument:
                if holds(owner, is_inexact):
                    left_out.append(
                        f"the function's {type(owner).__name__} holds arrays, and is no pytree"
                    )
            elif not isinstance(leaf.value, numpy.generic):
                refuse_hidden(place, leaf.value, is_variable)
        super().__init__(places, point)
        self.left_out += left_out
        self._is_plain = is_pytree(arguments)  # Whether a snippet can count the leaves with JAX.

    def _results(self, *moved: Any) -> dict[Place, Any]:
        changes = dict(zip(self._keys, moved, strict=True))
        arguments, function = replaced(self._call, changes, open_tree)
        results = function(*arguments)
        if not self._has_run:
            self._is_plain = self._is_plain and is_pytree(results)
        real = {}
        for number, leaf in enumerate(leaves_of(results, open_tree)):
            if is_real(leaf.value):
                real[Place.of_output(leaf, number)] = leaf.value
            else:
                self.leave_out(Place.of_output(leaf, number), leaf.value)
        return real

    def evaluate(self, point: list[Array]) -> dict[Place, Array]:
        return {place: to_array(one) for place, one in self._results(*map(to_jax, point)).items()}

    def backward(self, point: list[Array], upstream: list[Array]) -> list[Array]:
        _, pull_back = jax.vjp(
            lambda *moved: list(self._results(*moved).values()), *map(to_jax, point)
        )
        return [to_array(gradient) for gradient in pull_back([to_jax(one) for one in upstream])]

    def second_order(self, upstream: list[Array]) -> Problem:
        def gradient(point: list[Any], weights: list[Any]) -> dict[str, Any]:
            found = jax.vjp(lambda *moved: list(self._results(*moved).values()), *point)[1](weights)
            return {
                f"gradient of {place.label}": one
                for place, one in zip(self.inputs, found, strict=True)
            }

        return self.with_labels(
            Function(gradient, [list(map(to_jax, self.point)), list(map(to_jax, upstream))])
        )

    def gradient_lines(self, name: str, input: int, output: int, index: Any) -> list[str]:
        if not self._is_plain or self._keys[input][0] != 0:
            return []
        number = self.inputs[input].number
        leaves = f"[*leaves[:{number}], leaf, *leaves[{number + 1}:]]"
        result = f"{name}(*tree.unflatten({leaves}))"
        return [
            "leaves, tree = jax.tree.flatten(inputs)",
            f"element = lambda leaf: jax.tree.leaves({result})[{self.outputs[output].number}]",
            f"gradient = jax.grad(lambda leaf: element(leaf)[{index}])(leaves[{number}])",
        ]


def is_pytree(value: Any) -> bool:
    """Whether JAX itself finds all of its leaves."""
    return all(open_container(leaf) is None for leaf in jax.tree.leaves(value))

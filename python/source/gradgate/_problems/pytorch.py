from collections.abc import Callable, Iterable
from typing import Any

import torch

from .._nesting import Container, Leaf, leaves_of, open_container, replaced
from .._signature import name_of
from .._wire import REAL_TYPES
from . import (
    Array,
    Place,
    Problem,
    is_inexact,
    is_numpy_array,
    is_variable,
    owner_of,
    refuse_hidden,
)


def as_real(tensor: Any) -> Any:
    """A complex tensor gains a last axis for its parts. PyTorch's gradient is that of both."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def to_array(tensor: Any) -> Array:
    real = as_real(tensor.detach().to_dense())
    dtype = str(real.dtype).removeprefix("torch.")
    if dtype not in REAL_TYPES:
        raise TypeError(f"a tensor of {dtype} cannot be differentiated")
    return Array(real.to("cpu", torch.float64, copy=True).resolve_neg().numpy(), dtype)


def to_tensor(array: Array, like: Any) -> Any:
    tensor = torch.from_numpy(array.values.copy())
    if like.is_complex():
        tensor = torch.view_as_complex(tensor)
    return tensor.to(like.device, like.dtype)


def is_differentiable(value: Any) -> bool:
    return bool(torch.is_tensor(value) and (value.is_floating_point() or value.is_complex()))


def takes_gradient(value: Any) -> bool:
    """A NumPy array is a constant to autograd."""
    return is_variable(value) and not is_numpy_array(value)


def open_module(value: Any) -> Container | None:
    """A module, or one of its methods, as a container of its parameters."""
    module, path = owner_of(value) if callable(value) else (value, "")
    if not isinstance(module, torch.nn.Module):
        return None
    members = [
        Leaf((name,), f"{path}.get_parameter({name!r})", parameter)
        for name, parameter in module.named_parameters()
    ]
    return Container(members, lambda _: value)  # Parameters are only ever moved in place.


def open_argument(value: Any) -> Container | None:
    return open_module(value) or open_container(value)


def history(tensors: Iterable[Any]) -> set[Any]:
    """Every node of the autograd graph that lies behind these tensors' own."""
    found = set()
    pending = [one.grad_fn for one in tensors if one.grad_fn is not None]
    while pending:
        for node, _ in pending.pop().next_functions:
            if node is not None and node not in found:
                found.add(node)
                pending.append(node)
    return found


def is_behind(tensor: Any, nodes: set[Any]) -> bool:
    return tensor.grad_fn in nodes or any(getattr(one, "variable", None) is tensor for one in nodes)


def require_movable(place: Place, tensor: Any) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError(f"{place.label} is not initialised; call its module once first")
    if tensor.layout != torch.strided or tensor.is_nested:
        layout = "nested" if tensor.is_nested else tensor.layout
        raise NotImplementedError(f"{place.label} is {layout}, and not dense")
    if any(
        size > 1 and step == 0 for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    ):
        raise ValueError(f"{place.label} is expanded, so its elements cannot move alone")
    if str(as_real(tensor.detach()).dtype).removeprefix("torch.") not in REAL_TYPES:
        raise TypeError(f"{place.label} cannot be checked: its type is {tensor.dtype}")


class Function(Problem):
    """Moves the tensors in place, as PyTorch's own check does. So they keep their strides, and a
    function may reach them without its arguments, as a module reaches its parameters."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        self._function = function
        given = leaves_of(arguments, open_argument)
        found = [(Place.of_input(leaf, leaf.keys[0]), leaf.value) for leaf in given]
        module = open_module(function)
        for number, leaf in enumerate(module.members if module else [], len(arguments)):
            place = Place(number, name_of(function) + leaf.path, f"parameter {leaf.keys[0]}")
            found.append((place, leaf.value))

        places, tensors = {}, {}  # By identity, since one tensor may be given twice.
        for place, value in found:
            if not torch.is_tensor(value):
                refuse_hidden(place, value, takes_gradient)
            elif value.requires_grad and id(value) not in tensors:
                require_movable(place, value)
                places[id(value)], tensors[id(value)] = place, value

        # One that was computed from another would pass its gradient on, but not follow its moves.
        copies = {}
        for identity, tensor in tensors.items():
            nodes = history([tensor])
            if nodes and any(is_behind(other, nodes) for other in tensors.values()):
                copies[identity] = tensor.detach().clone().requires_grad_()
        changes = {leaf.keys: copies[id(leaf.value)] for leaf in given if id(leaf.value) in copies}
        self._arguments = replaced(arguments, changes, open_argument)
        self._leaves = list((tensors | copies).values())
        self._originals = [leaf.detach().clone() for leaf in self._leaves]
        super().__init__(list(places.values()), [to_array(leaf) for leaf in self._leaves])

    def _results(self, point: list[Array]) -> dict[Place, Any]:
        for leaf, array in zip(self._leaves, point, strict=False):
            leaf.data.copy_(to_tensor(array, leaf))
        with torch.enable_grad():
            results = self._function(*self._arguments)
        is_sequence = isinstance(results, tuple | list)
        real: dict[Place, Any] = {}
        others: dict[Place, Any] = {}
        for leaf in leaves_of(results):
            place = Place.of_output(leaf, leaf.keys[0] if is_sequence else 0)
            (real if is_differentiable(leaf.value) else others)[place] = leaf.value
        # A result may be marked as having no gradient, but not all of them.
        checked = {place: one for place, one in real.items() if one.requires_grad} or real
        if not self._has_run:
            for place, value in (real | others).items():
                if place in others and not (is_numpy_array(value) and is_inexact(value)):
                    self.leave_out(place, value)
                elif place not in checked:
                    self.left_out.append(f"{place.label} requires no gradient")
            self._note_closure(checked.values())
        return checked

    def _note_closure(self, results: Iterable[Any]) -> None:
        known = {id(leaf) for leaf in self._leaves}
        shapes = sorted(
            list(node.variable.shape)
            for node in history(results) - history(self._leaves)
            if hasattr(node, "variable") and id(node.variable) not in known
        )
        if shapes:
            self.left_out.append(
                "the function reaches tensors that require a gradient and are not among the "
                f"inputs, of shape {', '.join(map(str, shapes[:4]))}{', ...' * (len(shapes) > 4)}"
            )

    def evaluate(self, point: list[Array]) -> dict[Place, Array]:
        return {place: to_array(one) for place, one in self._results(point).items()}

    def backward(self, point: list[Array], upstream: list[Array]) -> list[Array]:
        results = list(self._results(point).values())
        gradients = [None] * len(self._leaves)
        if results[0].requires_grad:
            weights = [to_tensor(array, one) for array, one in zip(upstream, results, strict=True)]
            gradients = torch.autograd.grad(results, self._leaves, weights, allow_unused=True)
        return [
            to_array(torch.zeros_like(leaf) if gradient is None else gradient)
            for leaf, gradient in zip(self._leaves, gradients, strict=True)
        ]

    def second_order(self, upstream: list[Array]) -> Problem:
        likes = self._results(self.point).values()
        weights = [to_tensor(*pair).requires_grad_() for pair in zip(upstream, likes, strict=True)]

        def gradient(leaves: list[Any], weights: list[Any]) -> dict[str, Any]:
            results = list(self._results([]).values())
            found = torch.autograd.grad(
                results, leaves, weights, create_graph=True, materialize_grads=True
            )
            # One that has lost its history must be checked, and not left out.
            return {
                f"gradient of {place.label}": one
                if one.requires_grad
                else one.detach().requires_grad_()
                for place, one in zip(self.inputs, found, strict=True)
            }

        return self.with_labels(Function(gradient, [self._leaves, weights]))

    def restore(self) -> None:
        for leaf, original in zip(self._leaves, self._originals, strict=True):
            leaf.data.copy_(original)

    def gradient_lines(self, name: str, input: int, output: int, index: Any) -> list[str]:
        lines = [
            f"result = {name}(*inputs){self.outputs[output].path.removeprefix('result')}",
            "result = torch.view_as_real(result) if result.is_complex() else result",
            f"(gradient,) = torch.autograd.grad(result[{index}], {self.inputs[input].path})",
        ]
        if self._leaves[input].is_complex():
            return [*lines, "gradient = torch.view_as_real(gradient.resolve_conj())"]
        return lines

from collections.abc import Callable
from typing import Any

import torch

from .._results import WrongElement
from . import REAL_TYPES, Array, Problem, listed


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


class Function(Problem):
    """Moves the tensors in place, as PyTorch's own check does. So they keep their strides, and a
    function may reach them without its arguments, as a module reaches its parameters."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        self._function = function
        self._arguments = arguments
        first_places = {
            id(one): place
            for place, one in reversed(list(enumerate(arguments)))
            if torch.is_tensor(one) and one.requires_grad
        }
        places = sorted(first_places.values())
        self._leaves = [arguments[place] for place in places]
        for place, leaf in zip(places, self._leaves, strict=True):
            if leaf.layout != torch.strided:
                raise NotImplementedError(f"input {place} is {leaf.layout}, and not dense")
            if any(
                size > 1 and step == 0 for size, step in zip(leaf.shape, leaf.stride(), strict=True)
            ):
                raise ValueError(f"input {place} is expanded, so its elements cannot move alone")
        self._originals = [leaf.detach().clone() for leaf in self._leaves]
        super().__init__(places, [to_array(leaf) for leaf in self._leaves])

    def _results(self, point: list[Array]) -> dict[int, Any]:
        for leaf, array in zip(self._leaves, point, strict=True):
            leaf.data.copy_(to_tensor(array, leaf))
        with torch.enable_grad():
            results = self._function(*self._arguments)
        self.has_one_result = torch.is_tensor(results)
        real = {place: one for place, one in enumerate(listed(results)) if is_differentiable(one)}
        # A result may be marked as having no gradient, but not all of them.
        return {place: one for place, one in real.items() if one.requires_grad} or real

    def evaluate(self, point: list[Array]) -> dict[int, Array]:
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

    def restore(self) -> None:
        for leaf, original in zip(self._leaves, self._originals, strict=True):
            leaf.data.copy_(original)

    def gradient_lines(self, name: str, wrong: WrongElement) -> list[str]:
        lines = [
            f"result = {self.result_source(f'{name}(*inputs)', wrong)}",
            "result = torch.view_as_real(result) if result.is_complex() else result",
            f"element = result[{wrong.output_index}]",
            f"(gradient,) = torch.autograd.grad(element, inputs[{wrong.input}])",
        ]
        if self._arguments[wrong.input].is_complex():
            return [*lines, "gradient = torch.view_as_real(gradient.resolve_conj())"]
        return lines

"""Right functions, made slightly wrong in one direction only."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

Function = Callable[..., Any]


class Scale(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(context: Any, x: Any, value: float, gradient: float) -> Any:
        context.factor = gradient
        return x * value

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        return dy * context.factor, None, None


def scaled(tree: Any, value: float, gradient: float) -> Any:
    return tree_map_only(
        torch.Tensor,
        lambda one: Scale.apply(one, value, gradient) if one.is_floating_point() else one,
        tree,
    )


def with_scaled_outputs(function: Function, factor: float) -> Function:
    return lambda *args, **kwargs: scaled(function(*args, **kwargs), factor, 1)


def with_scaled_gradients(function: Function, factor: float) -> Function:
    return lambda *args, **kwargs: scaled(function(*args, **kwargs), 1, factor)


def with_one_scaled_gradient(function: Function, place: int, factor: float) -> Function:
    return lambda *args: function(*args[:place], scaled(args[place], 1, factor), *args[place + 1 :])

"""PyTorch's normalisations, whose saved statistics are operands here."""

import functools
import math
from typing import Any

import torch
from torch.nn import functional

from .._call import decline_if
from . import Attributes, Kernel, optional, require

aten = torch.ops.aten

CUDNN_INDEX = 1


def statistic(saved: Any, shape: Any) -> Any:
    """Where PyTorch keeps one in 16 bits, widening it hides nothing: the lost bits stay lost."""
    return saved.to(torch.promote_types(saved.dtype, torch.float32)).reshape(shape)


def as_saved(given: Any, saved: Any) -> Any:
    """A statistic in the shape and the type that PyTorch's forward gives it."""
    return given.view(saved.shape).to(saved.dtype)


def saved_by(result: Any, node_name: str | tuple[str, ...], *names: str) -> list[Any]:
    """What a step of a composite op saved for its backward, which can be read and overwritten."""
    nodes = [result.grad_fn]
    for node in nodes:
        if node.name().startswith(node_name):
            return [getattr(node, f"_saved_{name}").data for name in names]
        nodes += [before for before, _ in node.next_functions if before is not None]
    raise NotImplementedError(f"this PyTorch has no {node_name} in the op's graph")


def leaves(*tensors: Any) -> list[Any]:
    return [None if one is None else one.detach().requires_grad_() for one in tensors]


def gradients_of(result: Any, inputs: list[Any], dy: Any) -> list[Any]:
    wanted = [one for one in inputs if one is not None]
    present = iter(torch.autograd.grad(result, wanted, dy, retain_graph=True))
    return [None if one is None else next(present) for one in inputs]


def channels_first(given: Attributes, x: Any, *vectors: Any) -> Any:
    require(x.dim() == len(given.data_format), "x does not fit data_format")
    view = x.movedim(-1, 1) if given.data_format.endswith("C") else x
    require(all(one.shape == view.shape[1:2] for one in vectors), "a vector is not [C]")
    decline_if(x.numel() == 0, "PyTorch defines no statistics of an empty batch")
    if given.is_training:
        decline_if(given.saved_statistic != "inverse_std", "PyTorch saves the inverse deviation")
        decline_if(x.numel() == view.shape[1], "PyTorch trains on no single value of a channel")
    return view


def as_given(given: Attributes, y: Any) -> Any:
    return y.movedim(1, -1) if given.data_format.endswith("C") else y


def chosen_batch_norm(choice: str, *arguments: Any) -> Any:
    """y, two statistics, the reserve space and the kernel's number, as nn.BatchNorm gets them."""
    results = aten._batch_norm_impl_index(*arguments, True)
    decline_if(
        choice == "cudnn" and results[-1] != CUDNN_INDEX, "PyTorch does not give it to cuDNN"
    )
    return results


def batch_norm(
    given: Attributes, x: Any, scale: Any, offset: Any, *running: Any, choice: str = "native"
) -> Any:
    view = channels_first(given, x, scale, offset)
    if given.is_training and given.exponential_avg_factor == 1:
        running = torch.zeros_like(scale), torch.zeros_like(scale)  # The given ones may be NaN.
    elif given.is_training:
        decline_if(any(one.stride(0) == 0 for one in running), "running averages are broadcast")
    is_read = given.is_training and given.exponential_avg_factor != 1
    settings = given.is_training, given.exponential_avg_factor, given.epsilon

    def forward() -> Any:
        # PyTorch updates them in place. A copy with their strides could span gigabytes.
        before = [one.clone() for one in running] if is_read else []
        arguments = view, scale, offset, *running, *settings
        y, *saved = (
            aten.native_batch_norm.default(*arguments)
            if choice == "native"
            else chosen_batch_norm(choice, *arguments)[:3]
        )
        averages = [one.clone() for one in running] if is_read else running
        for one, values in zip(running, before, strict=False):
            one.copy_(values)
        return as_given(given, y), *averages, *(saved if given.is_training else ())

    return forward


def batch_norm_backward(given: Attributes, dy: Any, x: Any, scale: Any, *saved: Any) -> Any:
    require(dy.shape == x.shape, "y_backprop must have x's shape")
    statistics = (None, None, *saved) if given.is_training else (*saved, None, None)
    arguments = (
        *(channels_first(given, dy, scale, *saved), channels_first(given, x), scale, *statistics),
        *(given.is_training, given.epsilon, (True, True, True)),
    )

    def backward() -> Any:
        dx, *others = aten.native_batch_norm_backward.default(*arguments)
        return as_given(given, dx), *others

    return backward


def chosen_batch_norm_backward(
    choice: str, given: Attributes, dy: Any, x: Any, scale: Any, *saved: Any
) -> Any:
    require(dy.shape == x.shape, "y_backprop must have x's shape")
    upstream, view = channels_first(given, dy, scale, *saved), channels_first(given, x)
    running = (None, None) if given.is_training else saved
    *own, reserve, index = chosen_batch_norm(
        choice, view, scale, torch.zeros_like(scale), *running, given.is_training, 0, given.epsilon
    )[1:]
    arguments = (
        *(index, view, upstream, scale, *running, *(saved if given.is_training else own)),
        *(given.is_training, given.epsilon, (True, True, True), reserve),
    )

    def backward() -> Any:
        dx, *others = aten._batch_norm_impl_index_backward(*arguments)
        return as_given(given, dx), *others

    return backward


def batch_norm_kernels(choice: str) -> dict[str, Kernel]:
    """Those to use in place of the native ones."""
    if choice == "native":
        return {}
    return {
        "fused_batch_norm": functools.partial(batch_norm, choice=choice),
        "fused_batch_norm_grad": functools.partial(chosen_batch_norm_backward, choice),
    }


def row_shape(given: Attributes, x: Any) -> Any:
    return x.shape[-given.normalized_rank :]


def native_layer_norm(given: Attributes, x: Any, weight: Any, bias: Any) -> Any:
    return aten.native_layer_norm(
        x, row_shape(given, x), optional(weight), optional(bias), given.epsilon
    )


def layer_norm(given: Attributes, x: Any, weight: Any, bias: Any) -> Any:
    y, *saved = native_layer_norm(given, x, weight, bias)
    return y, *(statistic(one, x.shape[: -given.normalized_rank]) for one in saved)


def layer_norm_backward(
    given: Attributes, dy: Any, x: Any, weight: Any, bias: Any, *saved: Any
) -> Any:
    own = native_layer_norm(given, x, weight, bias)[1:]
    parameters = optional(weight), optional(bias)
    return functools.partial(
        aten.native_layer_norm_backward,
        *(dy, x, row_shape(given, x), *map(as_saved, saved, own), *parameters),
        (True, *(one is not None for one in parameters)),
    )


def recorded_rms_norm(given: Attributes, x: Any, weight: Any) -> tuple[Any, list[Any], list[Any]]:
    inputs = leaves(x, optional(weight))
    y = functional.rms_norm(inputs[0], row_shape(given, x), inputs[1], given.epsilon)
    if y.grad_fn.name().startswith("FusedRmsNorm"):
        return y, inputs, saved_by(y, "FusedRmsNorm", "result1")
    return y, inputs, saved_by(y, "Rsqrt", "result")


def recorded_group_norm(
    given: Attributes, x: Any, weight: Any, bias: Any
) -> tuple[Any, list[Any], list[Any]]:
    # The kernels take only dense tensors, which the public function and autograd see to.
    inputs = leaves(x, optional(weight), optional(bias))
    y = torch.group_norm(inputs[0], given.groups, *inputs[1:], given.epsilon)
    return y, inputs, saved_by(y, "NativeGroupNorm", "result1", "result2")


def recorded_instance_norm(
    given: Attributes, x: Any, weight: Any, bias: Any
) -> tuple[Any, list[Any], list[Any]]:
    inputs = leaves(x, optional(weight), optional(bias))
    require(
        all(one is None or one.shape == x.shape[1:2] for one in inputs[1:]), "a vector is not [C]"
    )
    decline_if(x.numel() == 0, "PyTorch defines no statistics of an empty batch")
    decline_if(math.prod(x.shape[2:]) == 1, "PyTorch normalises no single value")
    y = functional.instance_norm(inputs[0], None, None, *inputs[1:], eps=given.epsilon)
    return y, inputs, saved_by(y, ("NativeBatchNorm", "CudnnBatchNorm"), "result1", "result2")


def forward_of(recorded: Kernel, statistic_shape: Kernel) -> Kernel:
    def forward(given: Attributes, x: Any, *parameters: Any) -> Any:
        y, _, saved = recorded(given, x, *parameters)
        return y, *(statistic(one, statistic_shape(given, x)) for one in saved)

    return forward


def backward_of(recorded: Kernel) -> Kernel:
    def backward(
        given: Attributes, dy: Any, x: Any, weight: Any, bias: Any, *statistics: Any
    ) -> Any:
        y, inputs, saved = recorded(given, x, weight, bias)
        for own, wanted in zip(saved, statistics, strict=True):
            own.copy_(wanted.reshape(own.shape))
        return lambda: gradients_of(y, inputs, dy)

    return backward


def rms_norm_backward(given: Attributes, dy: Any, x: Any, weight: Any, inverse_std: Any) -> Any:
    y, inputs, (own,) = recorded_rms_norm(given, x, weight)
    own.copy_(inverse_std.reshape(own.shape))
    if inputs[1] is not None and not y.grad_fn.name().startswith("FusedRmsNorm"):
        # The composite also saves x * r, which must be of the same r.
        torch.mul(x, own, out=saved_by(y, "Mul", "self")[0])
    return lambda: gradients_of(y, inputs, dy)


SAVED_COUNTS = {"layer_norm": 2, "rms_norm": 1, "group_norm": 2, "instance_norm": 2}

FORWARDS: dict[str, Kernel] = {
    "fused_batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "rms_norm": forward_of(recorded_rms_norm, lambda a, x: x.shape[: -a.normalized_rank]),
    "group_norm": forward_of(recorded_group_norm, lambda a, x: (len(x), a.groups)),
    "instance_norm": forward_of(recorded_instance_norm, lambda _, x: x.shape[:2]),
}

BACKWARDS: dict[str, Kernel] = {
    "layer_norm": layer_norm_backward,
    "rms_norm": rms_norm_backward,
    "group_norm": backward_of(recorded_group_norm),
    "instance_norm": backward_of(recorded_instance_norm),
}

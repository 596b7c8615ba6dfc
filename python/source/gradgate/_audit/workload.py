"""States PyTorch's calls as the catalogue's, for a workload file."""

import json
from collections.abc import Callable
from typing import Any

import torch

from .._call import dtype_name
from .watching import RecordedCall

# An op, its inputs and its attributes. Each translation has the parameters of PyTorch's function.
Stated = tuple[str, dict[str, Any], dict[str, Any]]
Translation = Callable[..., Stated]


def each_axis(rank: int, **values: Any) -> dict[str, Any]:
    return {
        name: [one] * rank if isinstance(one, int) else list(one) for name, one in values.items()
    }


def convolution(rank: int) -> Translation:
    def state(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Stated:
        window = each_axis(rank, stride=stride, padding=padding, dilation=dilation)
        inputs = {"x": input, "weight": weight, "bias": bias}
        return f"conv{rank}d", inputs, window | {"groups": groups}

    return state


def batch_norm(
    input: Any, mean: Any, variance: Any, *, weight: Any, bias: Any, **given: Any
) -> Stated:
    inputs = {"x": input, "scale": weight, "offset": bias, "mean": mean, "variance": variance}
    return (
        "fused_batch_norm",
        inputs,
        given | {"data_format": "NCHW" if input.ndim == 4 else "NCDHW"},
    )


def max_pool2d(
    input: Any, kernel_size: Any, *, stride: Any, ceil_mode: bool, **given: Any
) -> Stated:
    window = each_axis(2, kernel_size=kernel_size, stride=stride or kernel_size)
    window |= each_axis(2, padding=given["padding"], dilation=given["dilation"])
    return "max_pool2d", {"x": input}, window | {"ceil_mode": ceil_mode}


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Stated:
    inputs = {"query": query, "key": key, "value": value, "mask": attn_mask}
    is_boolean = attn_mask is not None and attn_mask.dtype == torch.bool
    kind = "none" if attn_mask is None else "boolean" if is_boolean else "additive"
    attributes = {"mask_kind": kind, "is_causal": is_causal, "scale": scale or 0}
    return "scaled_dot_product_attention", inputs, attributes


def cross_entropy(input: Any, target: Any, *, weight: Any, **given: Any) -> Stated:
    names = "reduction", "ignore_index", "label_smoothing"
    inputs = {"x": input, "target": target, "weight": weight}
    return "cross_entropy", inputs, {name: given[name] for name in names}


def norm(op: str) -> Translation:
    def state(input: Any, second: Any, *, eps: float, **vectors: Any) -> Stated:
        own = {"groups": second} if op == "group_norm" else {"normalized_rank": len(second)}
        return op, {"x": input, **vectors}, own | {"eps": eps}

    return state


def reduction(op: str) -> Translation:
    def state(x: Any, dim: Any = None, keepdim: bool = False) -> Stated:
        axes = [dim] if isinstance(dim, int) else list(dim or ())
        return op, {"x": x}, {"axes": axes, "keep_axes": keepdim}

    return state


def unary(op: str) -> Translation:
    return lambda x, inplace=False, **given: (op, {"x": x}, given)


def binary(op: str) -> Translation:
    return lambda a, b, **given: (op, {"a": a, "b": b}, given)


def along_axis(op: str) -> Translation:
    return lambda x, dim, **_: (op, {"x": x}, {"axis": dim})


TRANSLATIONS: dict[str, Translation] = {
    **{op: unary(op) for op in "relu leaky_relu elu silu gelu hardswish sigmoid tanh".split()},
    **{
        op: unary(op)
        for op in "exp log sqrt rsqrt abs mish sin cos erf log1p expm1 reciprocal".split()
    },
    **{op: binary(op) for op in "add sub mul div pow maximum minimum matmul".split()},
    **{op: reduction(op) for op in "sum mean amax amin logsumexp".split()},
    **{op: along_axis(op) for op in "softmax log_softmax cumsum cumprod".split()},
    **{op: norm(op) for op in "layer_norm rms_norm group_norm".split()},
    "bmm": binary("matmul"),
    **{f"conv{rank}d": convolution(rank) for rank in (1, 2, 3)},
    "batch_norm": batch_norm,
    "max_pool2d": max_pool2d,
    "cross_entropy": cross_entropy,
    "scaled_dot_product_attention": attention,
    "linear": lambda x, weight, bias=None: ("linear", {"x": x, "weight": weight, "bias": bias}, {}),
    "embedding": lambda index, weight, **_: ("embedding", {"weight": weight, "index": index}, {}),
    "adaptive_avg_pool2d": lambda x, size: (
        "adaptive_avg_pool2d",
        {"x": x},
        each_axis(2, output_size=size),
    ),
}


def text_of(call: RecordedCall) -> str:
    args, kwargs = call.restored_arguments("meta")  # Only shapes and types are read.
    op, inputs, attributes = TRANSLATIONS[call.op.strip("_")](*args, **kwargs)
    shapes = {
        name: list(one.shape) if torch.is_tensor(one) else []
        for name, one in inputs.items()
        if one is not None
    }
    dtype = dtype_name(next(iter(call.outputs.values())).dtype)
    stated = {"op": op, "dtype": dtype, "inputs": shapes, "attributes": attributes}
    return json.dumps(stated | {"backward": bool(call.upstreams)}, allow_nan=False)


def workload_calls(calls: list[RecordedCall]) -> list[str]:
    """Leaves out those with no op, or with arguments that theirs lacks."""
    texts = []
    for call in calls:
        try:
            texts.append(text_of(call))
        except (KeyError, TypeError, ValueError, StopIteration):
            continue
    return list(dict.fromkeys(texts))

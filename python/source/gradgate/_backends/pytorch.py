"""PyTorch. A backward calls its kernel directly if there is one, and otherwise autograd."""

import contextlib
import functools
import math
import os
import re
import warnings
from collections.abc import Sequence
from typing import Any

import torch
import torch.fx.experimental.symbolic_shapes  # Autograd would import it again in every child.
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

from .._call import Call, Declaration, WrongTypeError, decline_if, exception_text
from .._frameworks.pytorch import Tensors
from .._stopwatch import Clock, wall_clock
from . import (
    DEVICE_COPY,
    GRAD,
    Attributes,
    Kernel,
    differentiated,
    from_output,
    optional,
    reduced_axes,
    require,
    results_of,
    takes_output,
)
from . import pytorch_normalisation as normalisation
from . import pytorch_quantization as quantization
from .pytorch_clock import EventClock

aten = torch.ops.aten


def attention(given: Attributes, query: Any, key: Any, value: Any, mask: Any) -> Any:
    has_mask = given.mask_kind != "none"
    decline_if(has_mask and given.is_causal, "PyTorch takes a mask or is_causal, not both")
    require(key.shape[-2] == value.shape[-2], "key and value must be equally long")
    is_plain = not (given.window or given.soft_cap or given.query_starts)
    decline_if(not is_plain, "PyTorch has no window, soft cap or packed sequences")
    is_causal, mask = given.is_causal, mask if has_mask else None
    if is_causal and given.causal_alignment == "last":
        decline_if(query.shape[-2] > key.shape[-2], "PyTorch lets no query come before every key")
        is_causal, mask = False, causal_lower_right(query.shape[-2], key.shape[-2])
    return functional.scaled_dot_product_attention(
        query,
        key,
        value,
        mask,
        is_causal=is_causal,
        scale=given.scale or None,
        enable_gqa=query.shape[1] != key.shape[1],
    )


def bce_with_logits(given: Attributes, x: Any, target: Any, weight: Any, pos_weight: Any) -> Any:
    weight, pos_weight = optional(weight), optional(pos_weight)
    shape = torch.broadcast_shapes(
        *(t.shape for t in (x, target, weight, pos_weight) if t is not None)
    )
    decline_if(x.shape != shape or target.shape != shape, "x and target must have y's shape")
    return functional.binary_cross_entropy_with_logits(
        x, target, weight, reduction=given.reduction, pos_weight=pos_weight
    )


def pad(mode: str) -> Kernel:
    def forward(given: Attributes, x: Any) -> Any:
        axes, is_odd = divmod(len(given.padding), 2)
        has_kernel = axes in (1, 2, 3) and x.dim() - axes in (1, 2)
        decline_if(not is_odd and not has_kernel, "PyTorch pads all axes but the first one or two")
        decline_if(0 in x.shape[x.dim() - axes - 1 :], "PyTorch pads no empty channels")
        return functional.pad(x, given.padding, mode)

    return forward


def pad_backward(kind: str) -> Kernel:
    return lambda a, dy, x: getattr(aten, f"{kind}_pad{len(a.padding) // 2}d_backward")(
        dy, x, a.padding
    )


def sides(given: Attributes) -> tuple[int, ...]:
    return tuple(given.padding * 4 if len(given.padding) == 1 else given.padding)


def constant_pad(given: Attributes, x: Any) -> Any:
    padding = sides(given)
    is_truth = x.dtype != torch.bool or given.value in (0, 1)
    decline_if(not is_truth, "PyTorch takes a fraction for true, where the op truncates it")
    for extent, before, after in zip(x.shape[::-1], padding[::2], padding[1::2], strict=False):
        is_valid = extent + before + after >= 0
        crop = -min(before, 0) - min(after, 0)
        decline_if(is_valid and crop > extent, "PyTorch crops no more than an axis has")
    try:
        return functional.pad(x, padding, value=given.value)
    except RuntimeError as error:
        decline_if("without overflow" in str(error), "PyTorch wraps no value into the type")
        raise


def constant_pad_backward(given: Attributes, dy: Any) -> Any:
    # As autograd has it.
    return constant_pad(Attributes(padding=tuple(-side for side in sides(given)), value=0), dy)


def product(given: Attributes, x: Any) -> Any:
    decline_if(len(set(given.axes)) > 1, "PyTorch multiplies along one axis or all")
    require(len(given.axes) < 2, "an axis is named twice")
    if given.axes:
        return x.prod(given.axes[0], given.keep_axes)
    return x.prod().reshape([1] * x.dim() * given.keep_axes)


def convolution(name: str) -> Kernel:
    def forward(given: Attributes, x: Any, weight: Any, bias: Any) -> Any:
        require(x.dim() == weight.dim(), "x must have a batch axis")
        return getattr(functional, name)(x, weight, optional(bias), **vars(given))

    return forward


def kl_div(given: Attributes, x: Any, target: Any) -> Any:
    is_whole = x.shape == torch.broadcast_shapes(x.shape, target.shape)
    decline_if(given.reduction == "batchmean" and not is_whole, "PyTorch counts x's own batch")
    return functional.kl_div(x, target, **vars(given))


def concat(given: Attributes, a: Any, b: Any, c: Any) -> Any:
    """A list arrives as one axis that holds all its items."""
    shapes = [list(a.shape) for _ in given.further_parts]
    for shape, extent in zip(shapes, given.further_parts, strict=True):
        shape[given.axis] = extent
    rest = map(torch.reshape, c.split(list(map(math.prod, shapes))), shapes) if shapes else [c]
    return torch.cat([a, b, *rest], given.axis)


def embedding_bag(given: Attributes, weight: Any, index: Any, offsets: Any, factors: Any) -> Any:
    factors = optional(factors) if given.mode == "sum" else None
    return functional.embedding_bag(
        index, weight, offsets, mode=given.mode, per_sample_weights=factors
    )


def index_select(given: Attributes, x: Any, index: Any) -> Any:
    require(index.dim() == 1, "index must be a vector")
    return x.index_select(given.axis, index)


def convolution_backward(given: Attributes, dy: Any, x: Any, weight: Any, bias: Any) -> Any:
    has_bias = optional(bias) is not None
    return aten.convolution_backward(
        *(dy, x, weight, bias.shape if has_bias else None),
        *(given.stride, given.padding, given.dilation, hasattr(given, "output_padding")),
        *(
            getattr(given, "output_padding", [0] * len(given.stride)),
            given.groups,
            (True, True, has_bias),
        ),
    )


def max_pool_backward(given: Attributes, dy: Any, x: Any) -> Any:
    window = given.kernel_size, given.stride, given.padding, given.dilation, given.ceil_mode
    name = f"max_pool{len(given.stride)}d_with_indices"
    indices = getattr(aten, name)(x, *window)[1]
    return lambda: getattr(aten, f"{name}_backward")(dy, x, *window, indices)


def average_window(given: Attributes) -> tuple[Any, ...]:
    return (
        *(given.kernel_size, given.stride, given.padding, given.ceil_mode),
        *(given.count_include_pad, given.divisor_override or None),
    )


def average_pool3d(given: Attributes, x: Any) -> Any:
    is_small = any(extent < size for extent, size in zip(x.shape[2:], given.kernel_size))
    decline_if(is_small, "PyTorch takes no volume smaller than the window, however it is padded")
    return aten.avg_pool3d(x, *average_window(given))


def image(kernel: Kernel, rank: int = 4) -> Kernel:
    def forward(given: Attributes, x: Any, *others: Any) -> Any:
        require(x.dim() == rank, f"x must have {rank} axes")
        decline_if(x.shape[1] == 0, "PyTorch takes no image without channels")
        return kernel(given, x, *others)

    return forward


def through_saved_output(function: Any) -> Kernel:
    """Autograd's own formula, with the given y in place of the one that the forward saves."""

    def backward(dy: Any, y: Any) -> Any:
        x = torch.ones_like(y, requires_grad=True)
        with torch.autograd.graph.saved_tensors_hooks(lambda _: y, lambda saved: saved):
            result = function(x)
        return lambda: torch.autograd.grad(result, x, dy, retain_graph=True)

    return takes_output(backward)


def first_of(results: Any) -> Any:
    return results if torch.is_tensor(results) else results[0]


def plain(name: str) -> Kernel:
    return lambda _, *inputs: getattr(torch, name)(*inputs)


def reduction(name: str) -> Kernel:
    return lambda a, x: getattr(torch, name)(x, reduced_axes(a, x), keepdim=a.keep_axes)


CONVOLUTIONS = [f"{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)]

FORWARDS: dict[str, Kernel] = {
    **normalisation.FORWARDS,
    **{name: plain(name) for name in ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "rsqrt")},
    **{name: plain(name) for name in ("abs", "mul", "div", "pow", "maximum", "minimum", "matmul")},
    **{name: plain(name) for name in ("expm1", "log1p", "sin", "cos", "erf", "reciprocal")},
    **{name: reduction(name) for name in ("sum", "mean", "amax", "amin", "logsumexp")},
    "softmax": lambda a, x: x.softmax(a.axis),
    "log_softmax": lambda a, x: x.log_softmax(a.axis),
    "cross_entropy": lambda a, x, t, w: functional.cross_entropy(x, t, optional(w), **vars(a)),
    "bce_with_logits": bce_with_logits,
    "mse_loss": lambda a, x, target: functional.mse_loss(x, target, reduction=a.reduction),
    "linear": lambda _, x, weight, bias: functional.linear(x, weight, optional(bias)),
    **{name: convolution(name) for name in CONVOLUTIONS},
    "scaled_dot_product_attention": attention,
    "max_pool2d": image(lambda a, x: functional.max_pool2d(x, **vars(a))),
    "avg_pool2d": image(lambda a, x: aten.avg_pool2d(x, *average_window(a))),
    "adaptive_avg_pool2d": image(lambda a, x: functional.adaptive_avg_pool2d(x, a.output_size)),
    "max_pool3d": image(lambda a, x: functional.max_pool3d(x, **vars(a)), 5),
    "avg_pool3d": image(average_pool3d, 5),
    "adaptive_avg_pool3d": image(lambda a, x: functional.adaptive_avg_pool3d(x, a.output_size), 5),
    "grid_sample2d": image(lambda a, x, grid: functional.grid_sample(x, grid, **vars(a))),
    "resize_bilinear": image(
        lambda a, x: functional.interpolate(
            x, a.output_size, mode="bilinear", align_corners=a.align_corners
        )
    ),
    "resize_nearest": image(lambda a, x: functional.interpolate(x, a.output_size)),
    "leaky_relu": lambda a, x: functional.leaky_relu(x, a.negative_slope),
    "elu": lambda a, x: functional.elu(x, a.alpha),
    "softplus": lambda a, x: functional.softplus(x, a.beta, a.threshold),
    "hardswish": lambda _, x: functional.hardswish(x),
    "silu": lambda _, x: functional.silu(x),
    "mish": lambda _, x: functional.mish(x),
    "kl_div": kl_div,
    "gelu": lambda a, x: functional.gelu(x, approximate=a.approximate),
    "clamp": lambda a, x: x.clamp(a.min, None if a.max == math.inf else a.max),
    "add": lambda a, left, right: torch.add(left, right, alpha=a.alpha),
    "sub": lambda a, left, right: torch.sub(left, right, alpha=a.alpha),
    "where": lambda _, left, right, condition: torch.where(condition, left, right),
    "var": lambda a, x: x.var(reduced_axes(a, x), correction=a.correction, keepdim=a.keep_axes),
    "prod": product,
    "cumsum": lambda a, x: x.cumsum(a.axis),
    "cumprod": lambda a, x: x.cumprod(a.axis),
    "sort": lambda a, x: x.sort(dim=a.axis, descending=a.descending, stable=a.stable),
    "topk": lambda a, x: x.topk(a.k, a.axis, a.largest),
    "index_select": index_select,
    "embedding_bag": embedding_bag,
    "constant_pad": constant_pad,
    "reflect_pad": pad("reflect"),
    "replicate_pad": pad("replicate"),
    "flip": lambda a, x: x.flip(a.axes),
    "permute": lambda a, x: x.permute(a.order),
    "slice": lambda a, x: aten.slice(x, a.axis, a.start, a.end, a.step),
    "concat": concat,
    "gather": lambda a, x, index: x.gather(a.axis, index),
    "scatter_add": lambda a, x, index, source: x.scatter_add(a.axis, index, source),
    "embedding": lambda a, weight, index: functional.embedding(
        index, weight, None if a.padding_index < 0 else a.padding_index
    ),
}

BACKWARDS: dict[str, Kernel] = {
    **normalisation.BACKWARDS,
    "softmax": lambda a, dy, y: aten._softmax_backward_data(dy, y, a.axis, y.dtype),
    "log_softmax": lambda a, dy, y: aten._log_softmax_backward_data(dy, y, a.axis, y.dtype),
    **dict.fromkeys(CONVOLUTIONS, convolution_backward),
    "max_pool2d": max_pool_backward,
    "max_pool3d": max_pool_backward,
    "avg_pool3d": lambda a, dy, x: aten.avg_pool3d_backward(dy, x, *average_window(a)),
    "mish": lambda _, dy, x: aten.mish_backward(dy, x),
    "avg_pool2d": lambda a, dy, x: aten.avg_pool2d_backward(dy, x, *average_window(a)),
    "adaptive_avg_pool2d": lambda _, dy, x: aten._adaptive_avg_pool2d_backward(dy, x),
    "resize_bilinear": lambda a, dy, x: aten.upsample_bilinear2d_backward(
        dy, a.output_size, x.shape, a.align_corners
    ),
    "resize_nearest": lambda a, dy, x: aten.upsample_nearest2d_backward(dy, a.output_size, x.shape),
    "relu": lambda _, dy, saved: aten.threshold_backward(dy, saved, 0),
    "leaky_relu": lambda a, dy, x: aten.leaky_relu_backward(dy, x, a.negative_slope, False),
    "elu": lambda a, dy, saved: aten.elu_backward(dy, a.alpha, 1, 1, from_output(a), saved),
    "softplus": lambda a, dy, x: aten.softplus_backward(dy, x, a.beta, a.threshold),
    "hardswish": lambda _, dy, x: aten.hardswish_backward(dy, x),
    "silu": lambda _, dy, x: aten.silu_backward(dy, x),
    "gelu": lambda a, dy, x: aten.gelu_backward(dy, x, approximate=a.approximate),
    "sigmoid": takes_output(aten.sigmoid_backward),
    "tanh": takes_output(aten.tanh_backward),
    "exp": through_saved_output(torch.exp),
    "sqrt": through_saved_output(torch.sqrt),
    "rsqrt": through_saved_output(torch.rsqrt),
    "reflect_pad": pad_backward("reflection"),
    "replicate_pad": pad_backward("replication"),
    "embedding": lambda a, dy, weight, index: aten.embedding_dense_backward(
        dy, index, len(weight), a.padding_index, False
    ),
}


def dropout_backward(given: Attributes, dy: Any, x: Any, mask: Any) -> Any:
    require(dy.shape == torch.broadcast_shapes(x.shape, mask.shape), "dy must have y's shape")
    decline_if(x.shape != mask.shape, "PyTorch's mask has x's shape")
    return aten.native_dropout_backward(dy, mask, 1 / (1 - given.p))


# Kernels that check their own arguments. PyTorch's forward of dropout takes no mask.
ALONE: dict[str, Kernel] = {
    DEVICE_COPY: lambda _, source: source.clone(),
    **quantization.KERNELS,
    "constant_pad_grad": constant_pad_backward,
    "dropout_grad": dropout_backward,
    "fused_batch_norm_grad": normalisation.batch_norm_backward,
}

# Those whose CUDA kernels PyTorch documents as not deterministic.
USE_ATOMICS = {
    *("adaptive_avg_pool2d_grad", "resize_bilinear_grad", "reflect_pad_grad", "replicate_pad_grad"),
    *(f"{name}_grad" for name in CONVOLUTIONS),
    *(name for name in CONVOLUTIONS if "transpose" in name),
    *("max_pool3d_grad", "avg_pool3d_grad", "adaptive_avg_pool3d_grad", "grid_sample2d_grad"),
    *("gather_grad", "scatter_add", "index_select_grad", "embedding_bag_grad", "cumprod_grad"),
    *("cross_entropy", "cumsum", "cumsum_grad", "scaled_dot_product_attention_grad"),
}


OPTIONS = {"scaled_dot_product_attention": "causal_alignment=...", "concat": "further_parts=..."}

ATTENTION_KERNELS = {
    "math": SDPBackend.MATH,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


class Adapter:
    def __init__(self, device: str, attention: str = "auto", batch_norm: str = "native") -> None:
        for name, value, known in (
            ("attention", attention, ["auto", *ATTENTION_KERNELS]),
            ("batch_norm", batch_norm, ["native", "auto", "cudnn"]),
        ):
            if value not in known:
                raise LookupError(f"{name} is {value!r}, and not one of {', '.join(known)}")
        self._attention = ATTENTION_KERNELS.get(attention)
        self._alone = ALONE | normalisation.batch_norm_kernels(batch_norm)
        self._tensors = Tensors(device)
        self.description = self._tensors.description
        self._clock: Clock = functools.partial(wall_clock, wait=self._tensors.wait)
        if self._tensors.device.type == "cuda":
            self._clock = EventClock(self._tensors.device)
        warnings.simplefilter("ignore")

    def declare(self, op: str, dtype: str) -> Declaration | None:
        is_on_device = self._tensors.device.type != "cpu"
        has_op = op in ALONE or op.removesuffix(GRAD) in FORWARDS
        if not (has_op and self._tensors.has(dtype)) or op == DEVICE_COPY and not is_on_device:
            return None
        if op == "dequantize" and dtype != "float32":
            return None
        if op.startswith("avg_pool3d") and dtype.endswith("16") and not is_on_device:
            return None
        has_atomics = is_on_device and op in USE_ATOMICS
        takes = OPTIONS.get(op.removesuffix(GRAD)) or quantization.TAKES.get(op, "")
        return Declaration(has_atomics, self._tensors.allows_tf32(op), takes)

    def run(self, call: Call) -> None:
        chosen = self._attention
        try:
            with contextlib.nullcontext() if chosen is None else sdpa_kernel(chosen):
                self._run(call)
        except (RuntimeError, WrongTypeError) as error:
            self._tensors.wait()  # It raises a sticky error that a library has reworded.
            lacks_kernel = re.search("No (available kernel|viable backend)", str(error))
            decline_if(
                chosen is not None and lacks_kernel, "that attention kernel does not take it"
            )
            # Its kernels take only some mixes, and choose their results' types themselves.
            is_about_types = isinstance(error, WrongTypeError) or re.search(
                "type|Float|Long", str(error)
            )
            decline_if(call.mixes_types and is_about_types, exception_text(error))
            raise

    def _run(self, call: Call) -> None:
        # With more threads than cores, a kernel of many small parallel regions looks like a hang.
        threads = min(call.threads, len(os.sched_getaffinity(0)))
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        given = Attributes(**call.attributes)
        inputs = loaded = [self._tensors.load(operand) for operand in call.inputs]
        if call.stopwatch.repeats:
            inputs = [one.clone() for one in loaded]  # In the pages that PyTorch would give them.
        if call.op.endswith(GRAD) and call.op not in ALONE:
            kernel = self._backward(call, given, inputs[0], inputs[1:])
        else:
            kernel = functools.partial(
                self._alone.get(call.op) or FORWARDS[call.op], given, *inputs
            )
        results = results_of(call, kernel, self._clock)
        listed = [results] if torch.is_tensor(results) else results
        for result, output in zip(listed, call.outputs, strict=False):
            if result is not None:
                self._tensors.store(result, output)
        self._tensors.finish(loaded, call.inputs)

    def _backward(self, call: Call, given: Attributes, dy: Any, inputs: Sequence[Any]) -> Any:
        name = call.op.removesuffix(GRAD)
        forward = FORWARDS[name]
        if name not in BACKWARDS:
            wanted = differentiated(call)
            return lambda: self._tensors.backward(
                lambda *own: first_of(forward(given, *own)), inputs, wanted, dy
            )
        # A backward kernel trusts autograd to have run the forward and to check dy's shape.
        y = forward(given, *inputs[: len(inputs) - normalisation.SAVED_COUNTS.get(name, 0)])
        require(dy.shape == first_of(y).shape, "dy must have y's shape")
        return functools.partial(BACKWARDS[name], given, dy, *inputs)

"""PyTorch's casts to FP8, its quantised tensors, and its FP8 matrix product."""

from typing import Any

import torch

from .._call import decline_if
from . import Attributes, Kernel, optional, require

FP8 = ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")


def choices(name: str, *values: str) -> str:
    return "".join(f"{name}={value}; " for value in values)


def quantize(given: Attributes, x: Any, tensor_scale: Any) -> Any:
    require(x.dim() == 2, "x must be a matrix")
    is_plain = given.scale_rule == "none" and given.rounding == "even"
    decline_if(not is_plain or given.format not in (*FP8, "i8"), "PyTorch only casts")
    scale = optional(tensor_scale)
    if given.format == "i8":
        decline_if(x.dtype != torch.float32, "PyTorch quantises only f32")
        return torch.quantize_per_tensor(
            x, 1 if scale is None else scale.item(), 0, torch.qint8
        ).int_repr()
    dtype = getattr(torch, f"float8_{given.format}")
    saturates = torch.tensor(torch.inf).to(dtype).float().isfinite().item()
    decline_if(given.saturate != saturates, "PyTorch's cast has the other rule for overflow")
    return (x if scale is None else x.float() / scale).to(dtype)


def dequantize(given: Attributes, q: Any, scale: Any, tensor_scale: Any, zero_point: Any) -> Any:
    is_by_row = (
        given.format in ("i8", "u8") and given.block == (1, 0) and given.scale_format == "f32"
    )
    decline_if(not is_by_row, "PyTorch scales 8-bit integers by the row")
    require(scale.shape == (len(q), 1), "scale must have one element for each row")
    decline_if(optional(tensor_scale) is not None, "PyTorch has one level of scales")
    zeros = torch.zeros_like(scale) if optional(zero_point) is None else zero_point
    return torch._make_per_channel_quantized_tensor(
        q, scale[:, 0].double(), zeros[:, 0].long(), 0
    ).dequantize()


def scaled_matmul(
    given: Attributes, a: Any, b: Any, scale_a: Any, scale_b: Any, bias: Any, *others: Any
) -> Any:
    is_taken = {given.format_a, given.format_b} <= set(FP8) and given.scale_format == "f32"
    has_like_blocks = given.block_a == given.block_b and given.block_a in ((0, 0), (1, 0))
    decline_if(not is_taken or not has_like_blocks, "PyTorch scales FP8 by the tensor or the row")
    decline_if(optional(others[0]) is not None, "PyTorch has one level of scales")
    require(scale_b.shape[1] == 1, "scale_b must have one column")
    # With AMX it calls oneDNN, which lacks the FNUZ formats, and any if it is held to AVX2.
    has_amx = a.device.type == "cpu" and torch.cpu._is_amx_tile_supported()
    decline_if(has_amx and "fnuz" in given.format_a + given.format_b, "oneDNN has no FNUZ formats")
    scales = scale_a, scale_b.t()
    try:
        return torch._scaled_mm(a, b.t(), *scales, optional(bias), out_dtype=bias.dtype)
    except RuntimeError as error:
        decline_if("could not create a primitive" in str(error), "oneDNN has no kernel for it here")
        raise
    except ValueError:
        decline_if(not all(one.is_contiguous() for one in scales), "it takes only dense scales")
        raise


KERNELS: dict[str, Kernel] = {
    "quantize": quantize,
    "dequantize": dequantize,
    "scaled_matmul": scaled_matmul,
}

TAKES = {
    "quantize": choices("format", *FP8, "i8") + "scale_rule=none; rounding=even",
    "dequantize": choices("format", "i8", "u8") + "block=1x0; scale_format=f32",
    "scaled_matmul": choices("format_a", *FP8)
    + choices("format_b", *FP8)
    + choices("block_a", "0x0", "1x0")
    + choices("block_b", "0x0", "1x0")
    + "scale_format=f32",
}

"""Checks a Triton softmax, forward and backward: on a GPU, or else on Triton's interpreter."""

import os
import sys
from typing import Any

import gradgate
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Before Triton is imported.

import triton  # noqa: E402
import triton.language as tl  # noqa: E402


@triton.jit  # type: ignore[misc]
def forward_rows(x, y, length, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, BLOCK)
    places, is_inside = tl.program_id(0) * length + columns, columns < length
    row = tl.load(x + places, is_inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + places, powers / tl.sum(powers), is_inside)


@triton.jit  # type: ignore[misc]
def backward_rows(dy, y, dx, length, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, BLOCK)
    places, is_inside = tl.program_id(0) * length + columns, columns < length
    upstream, row = (
        tl.load(dy + places, is_inside, other=0),
        tl.load(y + places, is_inside, other=0),
    )
    tl.store(dx + places, row * (upstream - tl.sum(upstream * row)), is_inside)


def on_rows(kernel: Any, *inputs: Any) -> Any:
    rows, length = inputs[0].shape
    result = inputs[0].new_empty(rows, length)
    dense = [one.contiguous() for one in inputs]
    kernel[(rows,)](*dense, result, length, BLOCK=triton.next_power_of_2(length))
    return result


class Softmax(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(context: Any, x: Any) -> Any:
        y = on_rows(forward_rows, x)
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        return on_rows(backward_rows, dy, *context.saved_tensors)


def softmax(x: Any) -> Any:
    return x.softmax(-1)


if __name__ == "__main__":
    result = gradgate.check(
        Softmax.apply,
        reference=softmax,
        inputs=torch.randn(4, 100, device=DEVICE),
        sizes={"x.shape[1]": range(1, 16385)},  # A row must fit one block.
        functions="fast",  # On a GPU, Triton's exp is approximate.
        time=float(sys.argv[1]) if sys.argv[1:] else 15,
    )
    print(result)

"""Checks the code that torch.compile generates against the function that it was given."""

from typing import Any

import gradgate
import torch


def add_and_norm(x: Any, residual: Any, weight: Any) -> Any:
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6) * weight


if __name__ == "__main__":
    inputs = torch.randn(8, 64), torch.randn(8, 64), torch.randn(64)
    print(
        gradgate.check(torch.compile(add_and_norm), reference=add_and_norm, inputs=inputs, time=20)
    )

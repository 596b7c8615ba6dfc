"""The time to judge one real layer, forward and backward, over that of PyTorch's usual test.

That test runs the layer in f32 and in f64, and calls assert_close. Run this on one core.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import gradgate
import torch
from fused import PAIRS, Function, Pair
from torch.nn import functional


def convolution(x: Any, weight: Any) -> Any:
    return functional.conv2d(x, weight, padding=1)


def layer(name: str, *shapes: tuple[int, ...]) -> tuple[Pair, Sequence[tuple[int, ...]]]:
    return PAIRS[name], shapes


LAYERS: dict[str, tuple[Pair, Sequence[tuple[int, ...]]]] = {
    "matmul": (Pair(torch.matmul, torch.matmul, tuple), [(1024, 768), (768, 3072)]),
    "convolution": (Pair(convolution, convolution, tuple), [(8, 64, 56, 56), (64, 64, 3, 3)]),
    "attention": layer("causal_attention", *[(1, 8, 1024, 64)] * 3),
    "SwiGLU MLP": layer("swiglu_mlp", (512, 768), (768, 2048), (768, 2048), (2048, 768)),
    "add and RMS norm": layer("add_rms_norm", (2048, 2048), (2048, 2048), (2048,)),
}


def usual_test(pair: Pair, inputs: Sequence[Any]) -> None:
    def run(function: Function, dtype: Any, upstreams: list[Any]) -> list[Any]:
        leaves = [one.to(dtype).detach().requires_grad_() for one in inputs]
        outputs = function(*leaves)
        outputs = [outputs] if torch.is_tensor(outputs) else outputs
        upstreams += [torch.randn(one.shape) for one in outputs[len(upstreams) :]]
        return [
            *outputs,
            *torch.autograd.grad(outputs, leaves, [one.to(dtype) for one in upstreams]),
        ]

    upstreams: list[Any] = []
    for got, wanted in zip(
        run(pair.kernel, torch.float32, upstreams),
        run(pair.reference, torch.float64, upstreams),
        strict=True,
    ):
        with contextlib.suppress(AssertionError):
            torch.testing.assert_close(got.detach(), wanted.detach().float())


def seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, (pair, shapes) in LAYERS.items():
        # Weights keep the variance of what passes through them.
        inputs = [
            torch.randn(one) / (one[0] ** 0.5 if place and name == "SwiGLU MLP" else 1)
            for place, one in enumerate(shapes)
        ]
        usual = seconds(functools.partial(usual_test, pair, inputs))
        ours = seconds(
            functools.partial(
                gradgate.check, pair.kernel, reference=pair.reference, inputs=inputs, fuzz=False
            )
        )
        print(f"{name}: {ours:.2f} s against {usual:.2f} s, {ours / usual:.1f} times", flush=True)


if __name__ == "__main__":
    main()

"""Times gradgate's checking of one large layer, forward and backward, beside PyTorch's usual test.

That test draws the inputs, takes the outputs and gradients in f32 and in f64, and calls
assert_close. gradgate checks the layer as an op of its catalogue, and as a reference function.
"""

import argparse
import functools
import statistics
from collections.abc import Callable
from typing import NamedTuple

import gradgate
import torch
from compare_checker import Gradgate, compare, seconds_of
from torch.nn import functional


class Layer(NamedTuple):
    op: str
    function: Callable[..., torch.Tensor]
    shapes: list[tuple[int, ...]]
    extents: str
    attributes: str


LAYERS = {
    "Product of 1,024x768 and 768x3,072": Layer(
        "matmul", torch.matmul, [(1024, 768), (768, 3072)], "M=1024,K=768,N=3072", "form=matrices"
    ),
    "3x3 convolution of 8x64x56x56": Layer(
        "conv2d",
        lambda x, weight: functional.conv2d(x, weight, padding=1),
        [(8, 64, 56, 56), (64, 64, 3, 3)],
        "N=8,C=64,H=56,W=56,K=64",
        "kernel_size=3x3 stride=1x1 padding=1x1 dilation=1x1 groups=1",
    ),
    "Attention with 8 heads of 1,024 by 64": Layer(
        "scaled_dot_product_attention",
        functional.scaled_dot_product_attention,
        [(1, 8, 1024, 64)] * 3,
        "B=1,H=8,L=1024,E=64,S=1024",
        "mask_kind=none is_causal=false heads_in_group=1 has_own_width=false window=0 soft_cap=0",
    ),
}


def usual_test(layer: Layer) -> None:
    drawn, upstream, results = [torch.randn(shape) for shape in layer.shapes], None, []
    for dtype in (torch.float32, torch.float64):
        inputs = [one.to(dtype).detach().requires_grad_() for one in drawn]
        y = layer.function(*inputs)
        upstream = torch.randn(y.shape) if upstream is None else upstream
        results.append((y.detach(), *torch.autograd.grad(y, inputs, upstream.to(dtype))))
    compare(*results)


def check_by_reference(layer: Layer) -> None:
    inputs = [torch.randn(shape) for shape in layer.shapes]
    gradgate.check(layer.function, reference=layer.function, inputs=inputs, fuzz=False)


def one_round(program: Gradgate, layer: Layer) -> tuple[float, ...]:
    options = ["--op", f"{layer.op},{layer.op}_grad", "--shape", layer.extents]
    options += ["--dtype=f32", "--cases=1", *(f"--attr={one}" for one in layer.attributes.split())]
    theirs = seconds_of(functools.partial(usual_test, layer))
    ours = program.run(*options)
    by_reference = seconds_of(functools.partial(check_by_reference, layer))
    return theirs, theirs / ours, ours / program.run(*options, cores=(0, 1)), theirs / by_reference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradgate", default="build/bin/gradgate")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Layer | PyTorch, s | As an op | Two jobs against one | As a reference function |")
    print("|---|--:|--:|--:|--:|")
    for name, layer in LAYERS.items():
        usual_test(layer)
        rounds = [one_round(Gradgate(arguments.gradgate), layer) for _ in range(arguments.rounds)]
        medians = (statistics.median(column) for column in zip(*rounds, strict=True))
        print(f"| {name} | {' | '.join(f'{median:.2f}' for median in medians)} |", flush=True)


if __name__ == "__main__":
    main()

"""Checks Liger-Kernel's Triton kernels, each against a plain function.

    python tools/studies/references/liger.py [--prelude FILE] [--rows N] [--level L] [NAME ...]

Without a GPU, the prelude is a Python file that sets up Triton's interpreter.
"""

import argparse
import functools
import importlib
import runpy
import time
import warnings
from collections.abc import Callable
from typing import Any

import gradgate
import torch
from fused import plain_gelu, plain_layer_norm, plain_rms_norm
from torch import randint, randn
from torch.nn import functional

Check = Callable[..., gradgate.CheckResult]


def sparsemax(x: Any) -> Any:
    ordered = x.sort(-1, descending=True).values
    thresholds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x - thresholds.amax(-1, keepdim=True)).relu()


def jensen_shannon(log_q: Any, log_p: Any) -> Any:
    log_mean = ((log_p.exp() + log_q.exp()) / 2).log()
    return (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum() / (
        2 * len(log_q)
    )


def rotated(x: Any, angle: Any) -> Any:
    first, second = x.chunk(2, -1)
    return torch.cat(
        [first * angle.cos() - second * angle.sin(), second * angle.cos() + first * angle.sin()], -1
    )


def checks(
    liger: Any, check: Check, most_rows: int | None
) -> dict[str, Callable[[], gradgate.CheckResult]]:
    x, y, w, b, target = randn(6, 32), randn(6, 32), randn(32), randn(32), randint(32, (6,))
    student = x.log_softmax(1).requires_grad_()

    def against(kernel: Any, reference: Any, *inputs: Any, **options: Any) -> Any:
        if most_rows:
            first = "B" if "shapes" in options else f"{reference.__code__.co_varnames[0]}.shape"
            names = (
                [first]
                if "shapes" in options
                else [f"{first}[{axis}]" for axis in range(inputs[0].ndim - 1)]
            )
            options["sizes"] = dict.fromkeys(
                names, range(1, 1 + round(most_rows ** (1 / len(names))))
            )
        return functools.partial(check, kernel, reference=reference, inputs=inputs, **options)

    def rope(q: Any, k: Any, angle: Any) -> Any:
        return liger.liger_rope(q, k, angle.cos().repeat(1, 1, 2), angle.sin().repeat(1, 1, 2))

    return {
        "rms_norm": against(
            lambda x, w: liger.liger_rms_norm(x, w, 1e-6), plain_rms_norm, x, w, overwrites=["dy"]
        ),
        "fused_add_rms_norm": against(
            lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, 1e-6),
            lambda x, r, w: (plain_rms_norm(x + r, w), x + r),
            x,
            y,
            w,
            overwrites=["dy"],
        ),
        "modulated_rms_norm": against(
            liger.liger_modulated_rms_norm,
            lambda x, w, scale, shift: plain_rms_norm(x, w) * (1 + scale) + shift,
            x,
            w,
            y,
            randn(6, 32),
            overwrites=["dy"],
        ),
        "layer_norm": against(
            lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-5), plain_layer_norm, x, w, b
        ),
        "group_norm": against(
            lambda x, w, b: liger.liger_group_norm(x, w, b, len(w), 2, 1e-5),
            lambda x, w, b: functional.group_norm(x, 2, w, b),
            randn(3, 4, 16),
            randn(4),
            randn(4),
        ),
        "poly_norm": against(
            liger.liger_poly_norm,
            lambda x, w, b: sum(plain_rms_norm(x ** (3 - n), w[n]) for n in range(3)) + b,
            x,
            randn(3),
            randn(()),
            shapes="B D, 3",
            overwrites=["dy"],
        ),
        "dyt": against(
            liger.liger_dyt, lambda x, alpha, w, b: (alpha * x).tanh() * w + b, x, randn(1), w, b
        ),
        "swiglu": against(
            liger.liger_swiglu, lambda a, b: functional.silu(a) * b, x, y, overwrites=["a", "b"]
        ),
        "geglu": against(
            liger.liger_geglu, lambda a, b: plain_gelu(a) * b, x, y, overwrites=["a", "b"]
        ),
        "relu_squared": against(liger.liger_relu_squared, lambda x: x.relu() ** 2, x),
        "softmax": against(liger.liger_softmax, lambda x: x.softmax(-1), x),
        "sparsemax": against(liger.liger_sparsemax, sparsemax, x),
        "rope": against(
            rope,
            lambda q, k, angle: (rotated(q, angle), rotated(k, angle)),
            randn(2, 4, 5, 16, requires_grad=True),
            randn(2, 3, 5, 16, requires_grad=True),
            randn(1, 5, 8),
            overwrites=["q", "k", "dy"],
        ),
        "cross_entropy": against(
            liger.liger_cross_entropy,
            lambda x, t: functional.cross_entropy(x, t),
            x,
            target,
            overwrites=["x"],
        ),
        "fused_linear_cross_entropy": against(
            liger.liger_fused_linear_cross_entropy,
            lambda x, w, t: functional.cross_entropy(x @ w.T, t),
            x,
            randn(40, 32) / 4,
            target,
        ),
        "kl_div": against(
            lambda a, b: liger.liger_kl_div(a, b, reduction="batchmean", log_target=True),
            lambda a, b: (b.exp() * (b - a)).sum() / len(a),
            student,
            y.log_softmax(1),
        ),
        "jsd": against(liger.liger_jsd, jensen_shannon, student, y.log_softmax(1)),
        "tvd": against(
            liger.liger_tvd,
            lambda p, q: (p - q).abs().mean() / 2,
            x.softmax(1).requires_grad_(),
            y.softmax(1),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--prelude")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--functions", default="accurate")
    parser.add_argument("--time", type=float, help="for each")
    parser.add_argument("--level", default="standard")
    parser.add_argument("--rows", type=int, help="the most, since the interpreter is slow on each")
    given = parser.parse_args()
    if given.prelude:
        runpy.run_path(given.prelude)
    warnings.simplefilter("ignore")
    torch.set_default_device(given.device)
    torch.manual_seed(0)
    liger = importlib.import_module("liger_kernel.transformers.functional")
    options = {name: getattr(given, name) for name in ("level", "functions", "time")}
    check = functools.partial(gradgate.check, dtypes=given.dtype, raise_exception=False, **options)
    for name, run in checks(liger, check, given.rows).items():
        if not given.names or name in given.names:
            start = time.perf_counter()
            result = run()
            print(
                f"== {name} {'passes' if result else 'fails'} "
                f"in {time.perf_counter() - start:.0f} s\n{result}",
                flush=True,
            )


if __name__ == "__main__":
    main()

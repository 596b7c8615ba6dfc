"""Times the cpu backend beside PyTorch and oneDNN on the layers of ResNet-50 and GPT-2.

It runs `gradgate bench` with this Python's PyTorch, and prints a Markdown table of the faster
peer's time over ours, as a geometric mean over the layers, forward and backward.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

OPS = (
    *("fused_batch_norm", "layer_norm", "rms_norm", "group_norm", "softmax", "cross_entropy"),
    *("gelu", "silu", "matmul", "conv2d", "scaled_dot_product_attention"),
)
FURTHER_OPS = (
    *("add", "mul", "div", "where", "exp", "log", "tanh", "sin", "erf", "pow", "mse_loss"),
    *("sum", "mean", "var", "amax", "cumsum", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"),
    *("embedding", "index_select", "gather", "quantize"),
)

# In these PyTorch only returns a view.
VIEWS = ("add_grad", "sum_grad")

# PyTorch saves the inverse deviation and oneDNN the variance, so cpu meets each on its own terms.
CONVENTIONS = ("saved_statistic=variance", "saved_statistic=inverse_std")

# PyTorch allocates its outputs. With these it keeps that memory, in huge pages, as the others do.
ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1"
}


class Ratio(NamedTuple):
    value: float
    peer: str
    op: str
    layer: str
    threads: int


def bench(op: str, dtype: str, arguments: argparse.Namespace, out: Path) -> Any:
    backends = ["cpu", f"torch:python={sys.executable}"]
    # oneDNN 3.13 takes twice PyTorch's time for group_norm, and a hundred times for its gradient.
    # With AVX-512, it convolves row-major images in its reference kernel, which takes minutes.
    if op not in ("group_norm", "conv2d"):
        backends.append(arguments.onednn)
    if op in ("matmul", "conv2d"):
        backends.append(f"{arguments.onednn}:reorder")  # In the layouts that it chooses.
    command = [arguments.gradgate, "bench", "--dtype", dtype, "--out", str(out)]
    command += ["--op", op if f"{op}_grad" in VIEWS else f"{op},{op}_grad"]
    command += ["--threads", ",".join(map(str, arguments.threads)), "--time", str(arguments.time)]
    command += [word for backend in backends for word in ("--backend", backend)]
    if op == "fused_batch_norm":
        command += [word for setting in CONVENTIONS for word in ("--attr", setting)]
    # A peer that lacks an op or fails a case is left out of that case, and changes the status.
    done = subprocess.run(
        command, env=os.environ | ALLOCATOR, stdout=subprocess.DEVNULL, check=False
    )
    if done.returncode not in (0, 1, 3):
        sys.exit(f"gradgate bench ended with status {done.returncode}")
    results = json.loads((out / "results.json").read_text())
    for backend in results["backends"]:
        if not backend["available"]:
            sys.exit(f"{backend['name']}: {backend['description']}")
    for group in results["groups"]:
        if group["backend"] == "cpu" and group["fail"] + group["inconclusive"]:
            sys.exit(f"cpu did not pass every case of {group['op']}; see {out}")
    return results


def ratios_of(results: Any) -> list[Ratio]:
    """For each layer, against the peer that is faster on it."""
    timings = results.get("timings", [])
    own = {one["case"]: one["median"] for one in timings if one["backend"] == "cpu"}
    by_layer = defaultdict(list)
    for one in timings:
        if one["backend"] == "cpu":
            continue
        peer = "PyTorch" if one["backend"].startswith("torch") else "oneDNN"
        layer = " ".join(word for word in one["layer"].split() if word not in CONVENTIONS)
        key = one["op"], layer, one["threads"]
        by_layer[key].append(Ratio(one["median"] / own[one["case"]], peer, *key))
    return [min(candidates) for candidates in by_layer.values()]


def row(name: str, ratios: list[Ratio], thread_counts: list[int]) -> str:
    def mean(chosen: list[Ratio]) -> str:
        return f"{statistics.geometric_mean(one.value for one in chosen):.2f}" if chosen else "-"

    cells = [name, mean(ratios)]
    for threads in thread_counts:
        for is_backward in (False, True):
            cells.append(
                mean(
                    [
                        r
                        for r in ratios
                        if (r.threads, r.op.endswith("_grad")) == (threads, is_backward)
                    ]
                )
            )
    cells.append(f"{min(ratios).value:.2f}" if ratios else "-")
    cells.append(f"{sum(one.peer == 'oneDNN' for one in ratios)} of {len(ratios)}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="by default, the ops with layers")
    parser.add_argument("--further", action="store_true", help="time the ops without layers")
    parser.add_argument("--dtypes", nargs="+", default=["f32"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--gradgate", default="build/bin/gradgate")
    parser.add_argument("--onednn", default="onednn", help="the backend's name or its plugin")
    parser.add_argument("--time", type=float, default=0.25, help="seconds for each timing")
    parser.add_argument("--out", type=Path, help="keep each op's report in a folder here")
    parser.add_argument("--layers", action="store_true", help="also print every layer's ratio")
    arguments = parser.parse_args()
    ops = arguments.ops or (FURTHER_OPS if arguments.further else OPS)

    passes = [f"{name}, {count}" for count in arguments.threads for name in ("Forward", "Backward")]
    print(f"| Op | Ratio | {' | '.join(passes)} | Lowest | oneDNN is the peer |")
    print("|---|" + "--:|" * (len(passes) + 3))
    remarks: dict[str, None] = {}  # In order, and each once.
    with tempfile.TemporaryDirectory() as folder:
        for op, dtype in itertools.product(ops, arguments.dtypes):
            results = bench(op, dtype, arguments, (arguments.out or Path(folder)) / op / dtype)
            ratios = ratios_of(results)
            parts = {f"`{op}`": ratios}
            if op == "fused_batch_norm":
                parts = {
                    f"`{op}`, {name}": [
                        r for r in ratios if ("NCHW" in r.layer) == (name == "NCHW")
                    ]
                    for name in ("NCHW", "NHWC")
                }
            for name, part in parts.items():
                print(row(f"{name}, {dtype}", part, arguments.threads), flush=True)
            lines = [one["description"] for one in results["backends"]]
            lines += [
                "{backend} {op}: {fail} fail, {inconclusive} inconclusive".format_map(one)
                for one in results["groups"]
                if one["fail"] + one["inconclusive"]
            ]
            if arguments.layers:
                lines += [f"{r.value:.2f} {r.peer} {r.op} {r.layer}, {r.threads}" for r in ratios]
            remarks |= dict.fromkeys(lines)
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()

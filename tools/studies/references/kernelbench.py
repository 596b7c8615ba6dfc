"""Checks KernelBench's models of levels 1 and 2 against themselves, at reduced sizes.

    python tools/studies/references/kernelbench.py CHECKOUT [--fuzz CASES] [NAME ...]

It runs the checkout's code. Each model in f32 should pass, and fail when it computes in f16.
"""

import argparse
import ast
import collections
import contextlib
import copy
import re
import warnings
from pathlib import Path
from typing import Any

import gradgate
import torch
from torch.utils._pytree import tree_map_only

# The names of a problem's constants say which are sizes.
NO_SIZE = re.compile("kernel|stride|pad|dilation|pool|factor|value|divi|clamp|min|max|eps|scale$")
MOST_ELEMENTS = 1 << 25
LARGEST = 48


def reduced(name: str, value: Any, most: int) -> Any:
    if isinstance(value, tuple):
        return tuple(reduced(name, one, most) for one in value)
    if type(value) is not int or NO_SIZE.search(name):
        return value
    is_batch = "batch" in name and most < LARGEST
    return min(
        value,
        2
        if is_batch
        else 4
        if re.search("groups|heads", name)
        else 8
        if "channels" in name
        else most,
    )


def load(path: Path, most: int) -> tuple[Any, list[Any]]:
    """The model and its inputs, with each size reduced as soon as it is set."""
    names: dict[str, Any] = {"__name__": "problem"}
    for statement in ast.parse(path.read_text()).body:
        exec(compile(ast.Module([statement], []), path, "exec"), names)
        names |= {name: reduced(name, value, most) for name, value in names.items()}
    with torch.device("meta"):
        if any(
            torch.is_tensor(one) and one.numel() > MOST_ELEMENTS for one in names["get_inputs"]()
        ):
            raise ValueError("its sizes are not among its constants")
    torch.manual_seed(0)
    model, inputs = names["Model"](*names["get_init_inputs"]()), names["get_inputs"]()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.eval()
    copy.deepcopy(model)(*inputs)
    return model, inputs


def smallest(path: Path) -> tuple[Any, list[Any]]:
    for most in 12, 32:
        with contextlib.suppress(RuntimeError):  # Its windows need more room.
            return load(path, most)
    return load(path, LARGEST)


def cast(tree: Any, dtype: Any) -> Any:
    return tree_map_only(
        torch.Tensor, lambda one: one.to(dtype) if one.is_floating_point() else one, tree
    )


class InHalf(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> Any:
        buffers = dict(self.model.named_buffers())
        state = cast(dict(self.model.named_parameters()) | buffers, torch.float16)
        result = torch.func.functional_call(self.model, state, cast(inputs, torch.float16))
        for name, buffer in buffers.items():
            buffer.copy_(state[name])
        return cast(result, torch.float32)


def study(path: Path, cases: int | None) -> tuple[str, str, str]:
    options: dict[str, Any] = {"fuzz": cases is not None, "cases": cases, "raise_exception": False}
    try:
        model, inputs = smallest(path)
        result = gradgate.check(copy.deepcopy(model), reference=model, inputs=inputs, **options)
    except (ValueError, RuntimeError) as error:
        return "refused", "", str(error)
    verdict = "passed" if result else "failed" if result.counts["fail"] else "inconclusive"
    options |= {"fuzz": False, "cases": None}
    half = gradgate.check(InHalf(copy.deepcopy(model)), reference=model, inputs=inputs, **options)
    is_caught = any((one.verdict, one.check) == ("fail", "value") for one in half.findings)
    return verdict, "f16 caught" if is_caught else "f16 missed", "" if result else str(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="such as level2/13")
    parser.add_argument("--fuzz", type=int, help="cases to draw around each model's inputs")
    given = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    tally: collections.Counter[str] = collections.Counter()
    for path in sorted(given.checkout.glob("KernelBench/level[12]/*.py")):
        name = f"{path.parent.name}/{path.stem}"
        if not given.names or name.partition("_")[0] in given.names:
            verdict, half, problem = study(path, given.fuzz)
            tally.update(filter(None, [verdict, half]))
            print(name, verdict, half, " ".join(problem.split())[:700], sep="\t", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()

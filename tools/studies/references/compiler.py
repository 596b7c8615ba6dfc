"""Checks torch.compile on the CPU: on the catalogue's ops, and on fused.py's references.

python tools/studies/references/compiler.py [--time SECONDS] [--shard K/N] [NAME ...]
"""

import argparse
import collections
import functools
import warnings
from collections.abc import Callable
from typing import Any

import gradgate
import torch
from fused import PAIRS
from torch_ops import NAMES, first_output, ops, with_signature_of


def check_of(name: str) -> Callable[..., gradgate.CheckResult]:
    if name in NAMES:
        (op,) = ops([name])
        compiled = torch.compile(lambda *given: first_output(op, *given))
        return functools.partial(gradgate.check, with_signature_of(op, compiled), name)
    pair = PAIRS[name.removeprefix("fused:")]
    options: dict[str, Any] = {"reference": pair.reference, "inputs": pair.inputs()} | pair.options
    return functools.partial(gradgate.check, torch.compile(pair.reference), **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*(f"fused:{one}" for one in PAIRS), *NAMES])
    parser.add_argument("--time", type=float, default=20, help="for each")
    parser.add_argument("--shard", default="1/1")
    given = parser.parse_args()
    shard, shards = map(int, given.shard.split("/"))
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    tally: collections.Counter[str] = collections.Counter()
    for name in given.names[shard - 1 :: shards]:
        torch.manual_seed(0)
        torch.compiler.reset()
        result = check_of(name)(time=given.time, shrink=False, raise_exception=False)
        tally.update(result.counts)
        counts = {verdict: count for verdict, count in result.counts.items() if count}
        print(f"{name}: {counts}", *result.unchecked, flush=True)
        for finding in (one for one in result.findings if one.verdict == "fail"):
            print(f"  {finding.check}: {finding.message}\n    {finding.case}", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()

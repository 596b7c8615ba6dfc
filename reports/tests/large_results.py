"""Prints the results.json of a very large run, made up from a real one that has a finding.

Usage: large_results.py RESULTS_JSON
"""

import json
import random
import sys
from pathlib import Path


def full_accuracy(draw):
    """Every bin in use, which no real group reaches."""

    def edges(lowest, highest):
        return [f"{2.0**power:.17g}" for power in range(lowest, highest + 1)] + ["inf"]

    return {
        "error_to_bound": {edge: draw.randrange(1, 26) for edge in edges(-10, 10)},
        "ulps": {edge: int(10 ** draw.uniform(0, 7)) for edge in edges(-1, 16)},
        "by_sum_length": {edge: {"cases": 11, "worst": draw.random()} for edge in edges(1, 24)},
    }


def with_groups(results, groups):
    """The reader refuses a summary that is not the sum of the groups."""
    summary = {verdict: sum(group[verdict] for group in groups) for verdict in results["summary"]}
    return results | {"groups": groups, "summary": summary}


def large_results(real):
    """125 ops in 4 types on 7 backends: a million cases, and 500 findings with the largest maps."""
    draw = random.Random(1)
    backends = ["cpu", "cuda", "cudnn", "onednn", "torch", "tensorflow", "jax"]
    groups = [
        real["groups"][0]
        | {"backend": backend, "op": f"some_operation_{op}", "dtype": dtype}
        | {"pass": 286, "fail": 0, "accuracy": full_accuracy(draw)}
        for backend in backends
        for op in range(125)
        for dtype in ("f64", "f32", "f16", "bf16")
    ]
    worst = {"index": [15, 47], "got": 0.123456789, "expected": -1.23456789, "bound": 1.23e-7}
    sides = {"rows": {"axis": 0, "step": 1}, "columns": {"axis": 1, "step": 1}}
    findings = []
    for group in draw.sample(groups, 500):
        group["fail"] = real["findings"][0]["cases"]
        cells = ["".join(draw.choices("09", k=48)) for _ in range(16)]
        maps = [
            one | sides | {"shape": [16, 48], "cells": cells, "worst": [worst] * 5}
            for one in real["findings"][0]["maps"]
        ]
        names = {key: group[key] for key in ("backend", "op", "dtype")}
        findings.append(real["findings"][0] | names | {"maps": maps})
    summaries = [real["backends"][0] | {"name": name} for name in backends]
    return with_groups(real, groups) | {"backends": summaries, "findings": findings}


if __name__ == "__main__":
    print(json.dumps(large_results(json.loads(Path(sys.argv[1]).read_text()))))

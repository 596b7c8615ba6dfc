"""Checks each of PyTorch's OpInfo entries against itself, on its own samples, in f32 on the CPU.

    python tools/studies/references/opinfo.py [--samples N] [--shard K/N] [NAME ...]

It also scales each entry's outputs, and then its gradients, by 1.001. PyTorch's test modules need
the packages expecttest and hypothesis.
"""

import argparse
import collections
import warnings
from collections.abc import Callable
from typing import Any

import gradgate
import torch
from spoiled import with_scaled_gradients, with_scaled_outputs
from torch.testing._internal.common_methods_invocations import op_db

SCALE = 1.001


def spread(samples: list[Any], most: int) -> list[Any]:
    return (
        [samples[place * len(samples) // most] for place in range(most)]
        if len(samples) > most
        else samples
    )


def check(
    kernel: Callable[..., Any], reference: Callable[..., Any], sample: Any
) -> gradgate.CheckResult:
    inputs = sample.input, *sample.args
    return gradgate.check(
        kernel,
        reference=reference,
        inputs=inputs,
        kwargs=sample.kwargs,
        fuzz=False,
        raise_exception=False,
    )


def study(entry: Any, most_samples: int) -> tuple[str, list[str], str]:
    """Its verdict, the scalings that were caught, and the first problem."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return entry(*args, **kwargs)

    torch.manual_seed(0)
    passed = []
    problems: dict[str, str] = {}
    for number, sample in enumerate(
        spread(list(entry.sample_inputs("cpu", torch.float32, requires_grad=True)), most_samples)
    ):
        try:
            result = check(function, function, sample)
        except Exception as error:
            if "is empty" not in str(error):
                problems.setdefault("refused", repr(error))
            continue
        if result.counts["fail"]:
            problems.setdefault(
                "failed",
                f"sample {number}, {sample.summary()}: "
                f"{result.findings[0].op}: {result.findings[0].message}",
            )
        elif result.counts["pass"]:
            passed.append(sample)
    spoilers = {"output": with_scaled_outputs, "gradient": with_scaled_gradients}
    caught = [
        name
        for name, spoil in spoilers.items()
        if any(check(spoil(function, SCALE), function, one).counts["fail"] for one in passed)
    ]
    if "failed" in problems:
        return "failed", caught, problems["failed"]
    if "refused" in problems:
        return "partly refused" if passed else "refused", caught, problems["refused"]
    return "passed" if passed else "inconclusive", caught, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--samples", type=int, default=1000, help="the most for each entry")
    parser.add_argument("--shard", default="1/1")
    given = parser.parse_args()
    shard, shards = map(int, given.shard.split("/"))
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    entries = [
        one
        for one in op_db
        if one.supports_autograd and torch.float32 in one.supported_backward_dtypes("cpu")
    ]
    tally: collections.Counter[str] = collections.Counter()
    for entry in entries[shard - 1 :: shards]:
        if given.names and entry.full_name not in given.names:
            continue
        verdict, caught, problem = study(entry, given.samples)
        tally.update(
            [verdict, *(f"{name} caught" for name in caught if verdict in ("passed", "failed"))]
        )
        print(
            entry.full_name,
            verdict,
            "+".join(caught),
            " ".join(problem.split())[:500],
            sep="\t",
            flush=True,
        )
    print(dict(tally))


if __name__ == "__main__":
    main()

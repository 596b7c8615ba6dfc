"""Counts the verdicts on fused.py's honest kernels. None should fail.

python tools/studies/references/honest.py [--cases N] [--dtype T] [--seed N] [--device D] [NAME ...]
"""

import argparse
import collections
import time

import gradgate
import torch
from fused import PAIRS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(PAIRS))
    parser.add_argument("--cases", type=int, help="for each direction")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    torch.set_default_device(given.device)
    torch.set_num_threads(1)
    tally: collections.Counter[str] = collections.Counter()
    for name in given.names:
        pair, start = PAIRS[name], time.perf_counter()
        torch.manual_seed(given.seed)
        options = {"cases": given.cases, "dtypes": given.dtype, "seed": given.seed} | pair.options
        result = gradgate.check(
            pair.kernel,
            reference=pair.reference,
            inputs=pair.inputs(),
            raise_exception=False,
            **options,
        )
        tally.update(result.counts)
        counts = {verdict: count for verdict, count in result.counts.items() if count}
        print(
            f"{name}: {counts} in {time.perf_counter() - start:.1f} s",
            *result.unchecked,
            flush=True,
        )
        for finding in result.findings:
            print(f"  {finding.verdict} {finding.message}; {finding.trigger}\n    {finding.case}")
    print(dict(tally))


if __name__ == "__main__":
    main()

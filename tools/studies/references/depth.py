"""A recurrence of 256 steps and four transformer blocks: right, and with each gradient 0.1% off."""

import time
from typing import Any

import gradgate
import torch
from fused import (
    Function,
    block_inputs,
    blocks,
    chunked_recurrence,
    plain_recurrence,
    recurrence_inputs,
)
from spoiled import with_one_scaled_gradient


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    subjects: dict[str, tuple[Function, Function, tuple[Any, ...]]] = {
        "recurrence": (chunked_recurrence, plain_recurrence, recurrence_inputs(256)),
        "four blocks": (blocks(True), blocks(False), block_inputs(4)),
    }
    for name, (kernel, reference, inputs) in subjects.items():
        kernels = {"right": kernel} | {
            f"gradient {place} off": with_one_scaled_gradient(kernel, place, 1.001)
            for place in range(len(inputs))
        }
        for label, one in kernels.items():
            start = time.perf_counter()
            result = gradgate.check(
                one, reference=reference, inputs=inputs, fuzz=False, raise_exception=False
            )
            found = "; ".join(f"{finding.verdict} {finding.message}" for finding in result.findings)
            print(
                f"{name}, {label}: {'passes' if result else 'fails'} "
                f"in {time.perf_counter() - start:.1f} s. {found}",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Times gradgate's checking of batch norm's f32 backward beside PyTorch's usual test of it.

That test draws the inputs, takes the gradients in f32 and in f64, and calls assert_close. PyTorch
is timed warm, within this process, and gradgate as a whole program, with its worker. Each has one
core, and they take turns.
"""

import argparse
import contextlib
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

SMALL, LARGE, LARGER = (2, 8, 4, 4), (32, 64, 56, 56), (320, 64, 56, 56)
SMALL_CASES = 10000
BATCH_NORM = ["--op", "fused_batch_norm_grad", "--dtype", "f32"]


def usual_test(shape: tuple[int, ...]) -> None:
    drawn = torch.randn(shape), torch.randn(shape[1]), torch.randn(shape[1])
    upstream = torch.randn(shape)
    gradients = []
    for dtype in (torch.float32, torch.float64):
        x, weight, bias = (one.to(dtype).detach().requires_grad_() for one in drawn)
        y = torch.nn.functional.batch_norm(x, None, None, weight, bias, training=True)
        gradients.append(torch.autograd.grad(y, (x, weight, bias), upstream.to(dtype)))
    compare(*gradients)


def compare(narrow: Sequence[torch.Tensor], wide: Sequence[torch.Tensor]) -> None:
    for got, expected in zip(narrow, wide, strict=True):
        # Its default tolerances reject some right results, which costs it no less time.
        with contextlib.suppress(AssertionError):
            torch.testing.assert_close(got, expected.float())


def direct_test(shape: tuple[int, ...]) -> None:
    """The leanest test that PyTorch allows: its backward kernel, with no autograd around it."""
    drawn = torch.randn(shape), torch.randn(shape), torch.randn(shape[1])
    variance, mean = torch.var_mean(drawn[1], (0, 2, 3), correction=0)
    statistics = mean, torch.rsqrt(variance + 1e-5)
    gradients = []
    for dtype in (torch.float32, torch.float64):
        dy, x, weight, *saved = (one.to(dtype) for one in (*drawn, *statistics))
        backward = torch.ops.aten.native_batch_norm_backward
        gradients.append(backward(dy, x, weight, None, None, *saved, True, 1e-5, [True] * 3))
    compare(*gradients)


def small_tests_in_a_second(test: Callable[[tuple[int, ...]], None]) -> float:
    count = SMALL_CASES // 5

    def work() -> None:
        for _ in range(count):
            test(SMALL)

    return count / seconds_of(work)


def seconds_of(work: Callable[[], object], cores: Sequence[int] = (0,)) -> float:
    """With this thread and its children on some of the usable cores."""
    usable = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [usable[core] for core in cores])
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    os.sched_setaffinity(0, usable)
    return seconds


class Gradgate:
    def __init__(self, program: str) -> None:
        self._program = program
        self.peak_bytes = 0  # Of the last run's largest process. The worker's memory is shared.

    def run(self, *options: str, cores: Sequence[int] = (0,)) -> float:
        # A child of this process would begin with PyTorch's memory as its peak.
        command = ["time", "-f", "%M", self._program, "run", *options, "--jobs", str(len(cores))]

        def work() -> None:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
            self.peak_bytes = 1024 * int(done.stderr.split()[-1])

        return seconds_of(work, cores)

    def small_cases(self, *cores: int, shape: tuple[int, ...] = ()) -> float:
        """Cases in a second, with a job for each core."""
        count = SMALL_CASES * len(cores)
        pins = ["--shape", "x".join(map(str, shape))] if shape else []
        return count / self.run(
            *BATCH_NORM, *pins, "--level=quick", f"--cases={count}", cores=cores
        )

    def two_programs(self) -> float:
        """The same for two runs that share nothing, which shows what the machine allows."""
        with ThreadPoolExecutor(2) as threads:
            return sum(threads.map(self.small_cases, (0, 1)))

    def one_case(self, shape: tuple[int, ...], cores: Sequence[int] = (0,)) -> float:
        pins = ["--shape", "x".join(map(str, shape)), "--attr=data_format=NCHW"]
        return self.run(*BATCH_NORM, *pins, "--attr=is_training=true", "--cases=1", cores=cores)


def repeated(timing: Callable[[], float]) -> float:
    """The second of two timings: in the first, a virtual machine takes memory from its host."""
    timing()
    return timing()


def one_round(gradgate: Gradgate) -> dict[str, float]:
    theirs = small_tests_in_a_second(usual_test)
    ours = gradgate.small_cases(0)
    figures = {
        "Small cases a second, PyTorch": theirs,
        "Small cases a second, gradgate": ours,
        "Small cases, ratio": ours / theirs,
        "At one shape, ratio to the direct test": gradgate.small_cases(0, shape=SMALL)
        / small_tests_in_a_second(direct_test),
        "Two jobs against one": gradgate.small_cases(0, 1) / ours,
        "Two programs against one": gradgate.two_programs() / ours,
    }
    theirs = repeated(lambda: seconds_of(lambda: usual_test(LARGE)))
    ours = repeated(lambda: gradgate.one_case(LARGE))
    peak = gradgate.peak_bytes
    return figures | {
        "Large case, PyTorch's seconds": theirs,
        "Large case, gradgate's seconds": ours,
        "Large case, ratio": theirs / ours,
        "Large case, two jobs against one": ours / gradgate.one_case(LARGE, (0, 1)),
        "Large case, peak memory over the tensors' size": peak / (3 * 4 * math.prod(LARGE)),
        "Ten times as large, time": repeated(lambda: gradgate.one_case(LARGER)) / ours,
        "Ten times as large, memory": gradgate.peak_bytes / peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradgate", default="build/bin/gradgate")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("comparing two jobs with one needs two cores")
    torch.set_num_threads(1)
    gradgate = Gradgate(arguments.gradgate)
    usual_test(SMALL)

    rounds = [one_round(gradgate) for _ in range(max(arguments.rounds, 1))]
    print(f"PyTorch {torch.__version__}\n\n| Figure | Median | Range |\n|---|--:|--:|")
    for name in rounds[0]:
        values = [one[name] for one in rounds]
        print(
            f"| {name} | {statistics.median(values):.4g} | {min(values):.4g} to {max(values):.4g} |"
        )


if __name__ == "__main__":
    main()

"""Prints how much longer ten times the work takes: baseline entries, and the calls of an audit."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gradgate
import torch
from compare_checker import repeated, seconds_of

FAULTY = "zoo:drops_last_row"


def run_with_baseline(program: str, entries: int) -> float:
    """Each entry lists a case of its own that still fails, and that the run replays."""
    case = (
        "v1:fused_batch_norm_grad:f32::y_backprop=f32/3x1x3x2/normal:x=f32/3x1x3x2/normal"
        ":scale=f32/2/normal:reserve_space_1=f32/2/derived:reserve_space_2=f32/2/derived:seed="
    )
    group = {"backend": FAULTY, "op": "fused_batch_norm_grad", "dtypes": ["f32"], "check": "value"}
    known = [
        group | {"reason": f"Fault {seed}.", "when": ["N is 3"], "cases": [f"{case}{seed}"]}
        for seed in range(entries)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "baseline.json"
        path.write_text(json.dumps({"format": 1, "known_failures": known}))
        command = [program, "run", "--backend", FAULTY, "--baseline", str(path), "--jobs", "1"]
        command += ["--op", "fused_batch_norm_grad", "--dtype", "f32", "--cases", "1"]
        command += ["--shape", "N=3,H=1,W=3,C=2", "--attr", "data_format=NHWC"]

        def run() -> None:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr}")

        return repeated(lambda: seconds_of(run))


def run_audit(calls: int) -> float:
    """No two calls have the same slope, so each is judged."""

    def run() -> None:
        with gradgate.audit():
            for call in range(calls):
                x = torch.randn(8, 16, requires_grad=True)
                torch.nn.functional.leaky_relu(x, (1 + call) / 256).backward(torch.ones_like(x))

    return repeated(lambda: seconds_of(run))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradgate", default="build/bin/gradgate")
    program = parser.parse_args().gradgate
    torch.set_num_threads(1)
    print("| Work | Seconds | Ten times as much | Ratio |\n|---|--:|--:|--:|")
    for name, small, large in (
        ("400 baseline entries", run_with_baseline(program, 400), run_with_baseline(program, 4000)),
        ("An audit of 20 calls", run_audit(20), run_audit(200)),
    ):
        print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.1f} |")


if __name__ == "__main__":
    main()

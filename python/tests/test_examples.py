"""The programs in examples/python."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"


def run(path, *arguments):
    return subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True)


def test_the_triton_kernel_passes_and_fails_without_its_mask(tmp_path):
    pytest.importorskip("triton")
    process = run(EXAMPLES / "triton_softmax.py", "8")
    assert process.returncode == 0 and "softmax and softmax_grad" in process.stdout, process.stderr
    source = (EXAMPLES / "triton_softmax.py").read_text()
    (tmp_path / "a.py").write_text(source.replace("tl.sum(powers), is_inside)", "tl.sum(powers))"))
    assert "wrote past the end of the float32" in run(tmp_path / "a.py", "8").stderr


def test_the_compiled_function_passes():
    process = run(EXAMPLES / "compiled_function.py")
    assert process.returncode == 0 and "add_and_norm_grad" in process.stdout, process.stderr


def test_the_audit_passes_and_its_workload_runs(tmp_path, run_gradgate):
    process = run(EXAMPLES / "audit_model.py", tmp_path / "calls.json")
    assert "6 floating-point calls" in process.stdout, process.stderr
    assert "5 calls saved" in process.stdout
    process, results = run_gradgate("run", "--workload", tmp_path / "calls.json")
    assert process.returncode == 0 and len(results["groups"]) == 10, process.stdout

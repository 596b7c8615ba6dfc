import json
import subprocess
import sys

import pytest

TESTS = """
import ctypes, gradgate, numpy, pytest

def check(function, **options):
    return gradgate.check(function, "tanh", framework="numpy", backward=False, **options)

@pytest.mark.parametrize("name", ["<b>", "other"])
def test_right(name):
    assert sum(check(numpy.tanh).counts.values()) == 100
    check(numpy.tanh, cases=7, out="own" + str(len(name)))

def test_wrong():
    check(lambda x: numpy.tanh(x) + numpy.float32(x.size > 50))

def test_crash():
    check(lambda x: ctypes.string_at(0))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "test_kernels.py").write_text(TESTS)

    def run_pytest(*options):
        command = [sys.executable, "-m", "pytest", "--gradgate-level=quick", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run_pytest


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_a_session_has_one_report_and_its_options(run, tmp_path, workers):
    if workers:
        pytest.importorskip("xdist")
    process = run("-k", "not crash", "--gradgate-out=out", "--gradgate-seed=5", *workers)
    assert "1 failed, 2 passed" in process.stdout and "out/report.html" in process.stdout
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert len(results["groups"]) == 5 and results["exit_status"] == 1
    assert results["findings"][0]["op"] == "test_kernels.py::test_wrong: tanh"
    assert (tmp_path / "out" / results["findings"][0]["folder"] / "case.json").exists()
    assert "test_right[<b>]" not in (tmp_path / "out" / "report.html").read_text()
    assert json.loads((tmp_path / "own5" / "results.json").read_text())["seed"] == 5


def test_a_baseline_excuses_what_it_recorded(run, tmp_path):
    options = "-k", "wrong", "--gradgate-baseline=known"
    assert "is no folder" in run(*options).stderr
    assert run(*options, "--gradgate-update-baseline").returncode == 0
    assert run(*options).returncode == 0
    (tmp_path / "test_kernels.py").write_text(TESTS.replace("x.size > 50", "x.size > 1"))
    assert run(*options).returncode == 1


def test_a_crash_shows_its_case_although_output_is_captured(run):
    assert "Python ended during tanh in f32\n  x: shape [" in run("-k", "crash").stderr

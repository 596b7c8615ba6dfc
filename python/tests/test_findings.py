"""The faults of docs/findings.md are real, and the frameworks have no others that we can find."""

import importlib.metadata
import importlib.util
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BASELINE = ROOT / "tools" / "python" / "baseline.json"
INTRODUCTION, *SECTIONS = (ROOT / "docs" / "findings.md").read_text().split("\n### ")

# By the first letter of a finding's label: the backend, and the version that has the fault.
FRAMEWORKS = {"P": ("torch", "2.13."), "T": ("tensorflow", "2.19."), "J": ("jax", "0.10.")}


def scripts_in(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


PRELUDES = dict(zip(FRAMEWORKS, scripts_in(INTRODUCTION), strict=True))
SCRIPTS = {one.partition(".")[0]: scripts_in(one)[0] for one in SECTIONS if scripts_in(one)}


def require(letter):
    name, version = FRAMEWORKS[letter]
    if not importlib.util.find_spec(name) or not importlib.metadata.version(name).startswith(
        version
    ):
        pytest.skip(f"no {name} {version}*")
    return name


def test_every_known_failure_has_a_script():
    entries = json.loads(BASELINE.read_text())["known_failures"]
    labels = {entry["reason"].partition(":")[0] for entry in entries if not entry.get("skip")}
    found_by_check, narrow_sums = {"P10", "P12", "P13", "P20"}, {"P14", "P15", "P16", "P17", "P18"}
    assert labels == SCRIPTS.keys() - found_by_check - narrow_sums


@pytest.mark.parametrize("label", SCRIPTS)
def test_a_script_shows_its_fault_in_its_last_line(label):
    require(label[0])
    setting, _, last_line = SCRIPTS[label].rstrip().rpartition("\n")
    if label in ("P6", "P10"):
        script = f"{PRELUDES['P']}{setting}\nprint('ready', flush=True)\n{last_line}"
        process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert (process.stdout, process.returncode) == ("ready\n", -signal.SIGSEGV)
        return
    names = {}
    exec(PRELUDES[label[0]] + setting, names)
    with pytest.raises(RuntimeError if label in ("P5", "P20", "J4") else AssertionError):
        exec(last_line, names)


@pytest.mark.parametrize(
    "letter, selection",
    [
        ("P", ("--cases", "20")),
        ("T", ("--cases", "100")),
        ("J", ("--cases", "2", "--dtype", "f32")),
    ],
)
def test_a_short_run_finds_only_known_failures(run_gradgate, letter, selection):
    options = "--level", "quick", "--jobs", "1", "--baseline", BASELINE
    process, results = run_gradgate("run", "--backend", require(letter), *options, *selection)
    assert process.returncode == 0, process.stdout[-5000:]
    assert sum(group["conclusive"] > 0 for group in results["groups"]) > 40

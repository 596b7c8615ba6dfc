"""The frameworks as backends of the program, with faults patched into PyTorch as it loads."""

import importlib.util
import os
import sys
import textwrap
import venv

import pytest

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")

RUN = "run", "--jobs", "1", "--dtype", "f32", "--level", "quick"


@pytest.fixture
def run_patched(tmp_path, run_gradgate):
    def run(patch, *words):
        prelude = "import ctypes, os, time, torch\nright = torch.tanh\n"
        (tmp_path / "sitecustomize.py").write_text(prelude + textwrap.dedent(patch))
        path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        return run_gradgate(*words, "--backend", "torch", environment={"PYTHONPATH": path})

    return run


@pytest.mark.parametrize("name", ["torch", "tensorflow", "jax"])
def test_a_missing_framework_exits_3_with_advice(tmp_path, run_gradgate, name):
    venv.create(tmp_path / "a bare one", symlinks=True)
    python = tmp_path / "a bare one" / "bin" / "python"
    process, _ = run_gradgate("run", "--backend", f"{name}:python={python}", "--op", "relu")
    assert process.returncode == 3
    assert f"{python} has no {name}; install it with `pip install {name}`" in process.stdout


def test_the_python_on_the_path_is_the_default(tmp_path, run_gradgate):
    settings = {"GRADGATE_PYTHON": "", "PATH": str(tmp_path / "bin")}
    process, _ = run_gradgate("run", "--backend", "torch", "--op", "relu", environment=settings)
    assert process.returncode == 3 and "there is no python on PATH" in process.stdout
    venv.create(tmp_path, symlinks=True)
    process, _ = run_gradgate("run", "--backend", "torch", "--op", "relu", environment=settings)
    assert f"{tmp_path}/bin/python has no torch" in process.stdout


@needs_torch
@pytest.mark.parametrize(
    "options, words", [("devise=cpu", "not one of its options"), ("device=abacus", "abacus")]
)
def test_a_bad_option_is_explained(run_gradgate, options, words):
    process, _ = run_gradgate("run", "--backend", f"torch:python={sys.executable},{options}")
    assert process.returncode == 3 and words in process.stdout


@needs_torch
def test_a_crash_is_shrunk_without_importing_the_framework_again(tmp_path, run_patched):
    patch = f"""
        open({str(tmp_path / "imports")!r}, "a").write("x")
        def tanh(x):
            if x.numel() >= 5:
                os.write(2, b"last words")
                ctypes.string_at(0)
            return right(x)
        torch.tanh = tanh
    """
    process, results = run_patched(
        patch, *RUN, "--op", "tanh,relu", "--attr", "rank=1", "--cases", "20"
    )
    finding = results["findings"][0]
    assert process.returncode == 1
    assert (finding["check"], finding["elements"], finding["log"]) == ("crash", 5, "last words")
    assert "was killed by SIGSEGV" in finding["message"]
    assert {group["op"] for group in results["groups"] if group["fail"]} == {"tanh"}
    assert (tmp_path / "imports").read_text() == "x"


@needs_torch
@pytest.mark.parametrize(
    "misdeed, limit, words",
    [
        ("time.sleep(1000)", ("--timeout", "0.5"), "did not return in time"),
        ("[torch.ones(1 << 29), time.sleep(5)]", ("--memory-limit", "1024"), "memory limit"),
    ],
)
def test_the_limits_hold_for_the_child(run_patched, misdeed, limit, words):
    options = "replay", "v1:tanh:f32::x=f32/1/normal:seed=1"
    _, results = run_patched(f"torch.tanh = lambda x: {misdeed}", *options, *limit)
    assert words in results["findings"][0]["message"]


@needs_torch
def test_the_strides_of_axes_of_extent_1_and_of_dy_arrive(run_patched):
    patch = """
        right = torch.ops.aten.silu_backward
        def silu_backward(dy, x):
            is_odd = any(size == 1 and step == 1009 for size, step in zip(dy.shape, dy.stride()))
            return right(dy, x) * (2 if is_odd else 1)
        torch.ops.aten.silu_backward = silu_backward
    """
    _, results = run_patched(patch, *RUN, "--op", "silu_grad", "--cases", "400")
    assert "dy=f32/1@1009" in results["findings"][0]["case"]


@needs_torch
def test_bench_times_a_backward_without_its_forward(run_patched):
    patch = """
        plain, ticks = torch.mul, [0]
        time.perf_counter = lambda: ticks.append(ticks.pop() + 1) or ticks[0]
        torch.mul = lambda *factors: ticks.append(ticks.pop() + 100) or plain(*factors)
    """
    process, results = run_patched(patch, "bench", "--op", "mul,mul_grad", "--shape", "50")
    assert process.returncode == 0, process.stdout
    assert {one["op"]: one["median"] for one in results["timings"]} == {"mul": 101, "mul_grad": 1}


def test_the_torch_backend_selects_its_kernels(run_gradgate):
    pytest.importorskip("torch")

    def run(option, op, *pins):
        options = "--dtype", "f32", "--cases", "6", "--contiguous", "--op", op, *pins
        return run_gradgate("run", "--backend", f"torch:{option}", *options)[0]

    assert run("attention=math", "scaled_dot_product_attention").returncode == 0
    assert run("batch_norm=auto", "fused_batch_norm*").returncode == 0
    cudnn = run("attention=cudnn", "scaled_dot_product_attention", "--attr", "is_causal=false")
    assert "does not take it" in cudnn.stdout
    assert "does not give it to cuDNN" in run("batch_norm=cudnn", "fused_batch_norm_grad").stdout
    assert "not one of auto, math" in run("attention=fast", "relu").stdout

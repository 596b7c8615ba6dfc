"""torch.compile, slow kernels and the progress line."""

import collections
import time

import gradgate
import pytest

torch = pytest.importorskip("torch")


def check(function, op, **options):
    return gradgate.check(function, op, **{"level": "quick", "raise_exception": False} | options)


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * weight


def test_a_compiled_backward_passes():
    compiled = torch.compile(rms_norm, backend="aot_eager", dynamic=True)
    assert (result := check(compiled, "rms_norm", shapes="B D, D", cases=20)), str(result)


def test_only_compiled_calls_count_even_for_a_function_past_its_limit():
    calls = collections.Counter()

    def compiler(graph, _):
        def run(*arguments):
            calls["compiled"] += 1
            return graph(*arguments)

        return run

    compiled = torch.compile(lambda x: x.softmax(-1), backend=compiler)
    for rank in range(1, 11):
        compiled(torch.ones([2] * rank))
    calls.clear()

    def softmax(x):
        y = compiled(x)
        calls["all"] += 1
        return y

    result = check(softmax, "softmax")
    assert result and "cases that needed more were declined" in str(result)
    assert calls["compiled"] == calls["all"] > 200
    softmax(torch.ones(3, dtype=torch.float64))
    assert calls["compiled"] == calls["all"]


def test_a_compiler_that_is_always_wrong_gets_no_trigger():
    def compiler(graph, _):
        return lambda *arguments: [0 * one for one in graph(*arguments)]

    compiled = torch.compile(lambda x: x.softmax(-1), backend=compiler)
    assert check(compiled, "softmax", backward=False).findings[0].trigger == ()


@pytest.mark.parametrize("factor", [1, 2])
def test_cases_are_fitted_to_a_slow_kernel(factor):
    rows = []

    def softmax(x):
        rows.append(len(x))
        time.sleep(0.002 * len(x))
        return factor * x.softmax(-1)

    result = check(softmax, "softmax", shapes="B D", level="standard", time=3)
    assert result.passed == (factor == 1)
    assert 0.002 * sum(rows) <= 3 and max(rows) < 100


def test_a_variant_that_compiled_is_used_again():
    shapes = []

    def relu(x):
        time.sleep(0 if x.shape in shapes else 0.2)
        shapes.append(x.shape)
        return x.relu()

    result = check(relu, "relu", backward=False, time=60, cases=32)
    assert result and len(set(shapes)) <= 12


def test_shrinking_can_be_left_out():
    calls = []
    result = check(lambda x: calls.append(x) or x.sin(), "tanh", cases=5, shrink=False)
    assert result.findings and len(calls) <= 30


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_progress_and_a_log_does_not(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr("gradgate._progress.QUIET_SECONDS", 0)
    check(lambda x: time.sleep(0.01) or x.relu(), "relu", cases=10)
    assert ("of 20 cases, 0 fail" in capsys.readouterr().err) == is_terminal

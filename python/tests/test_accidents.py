"""Stray writes, crashes, hangs and sticky device errors in a Python function."""

import ctypes
import time

import gradgate
import pytest
from gradgate._frameworks import Framework

torch = pytest.importorskip("torch")


def check(function, op="relu", **options):
    usual = {"level": "quick", "backward": False, "raise_exception": False}
    return gradgate.check(function, op, **usual | options)


def store_at(y, place):
    """As a kernel would, through its address."""
    ctypes.c_float.from_address(y.data_ptr() + 4 * place).value = 7


ALLOCATORS = {
    "empty": lambda x: torch.empty(x.shape),
    "empty_like": lambda x: torch.empty_like(x, memory_format=torch.contiguous_format),
    "new_zeros": lambda x: x.new_zeros(x.shape),
    "clone": lambda x: x.clone(memory_format=torch.contiguous_format),
}


@pytest.mark.parametrize("name", ALLOCATORS)
@pytest.mark.parametrize("place", ["past the end", "before the start"])
def test_a_store_beside_an_allocated_output_fails(name, place):
    def kernel(x):
        y = ALLOCATORS[name](x).copy_(x.relu())
        if y.numel() % 8:
            store_at(y, y.numel() | 7 if place == "past the end" else -1)
        return y

    finding = check(kernel, cases=10, shrink=False).findings[0]
    assert finding.check == "memory" and place in finding.message and name in finding.message


def test_an_element_that_is_never_written_fails():
    def kernel(x):
        y = x.new_empty(x.numel())
        y[:64] = x.flatten()[:64].relu()
        return y.view(x.shape)

    finding = check(kernel, shape=(None,)).findings[0]
    assert "left unwritten in 1 of 65 elements" in finding.message


@torch.library.custom_op("gradgate_tests::overrun", mutates_args=())
def overrun(x: torch.Tensor) -> torch.Tensor:
    y = x.new_empty(x.shape).copy_(x.relu())
    if y.untyped_storage().nbytes() > y.nbytes:
        store_at(y, y.numel())
    return y


def test_allocations_inside_a_custom_op_are_guarded():
    assert check(lambda x: overrun(x), cases=5, shrink=False).findings[0].check == "memory"


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_an_allocation_may_be_resized():
    assert check(lambda x: torch.empty(1).resize_(x.shape).copy_(x.relu()))
    assert check(lambda x: torch.clamp(x.detach(), min=0, out=torch.empty(1)))


def past_100_columns(accident):
    return lambda x: accident() if x.shape[-1] > 100 else x.relu()


@pytest.mark.parametrize("forks", [True, False])
def test_an_isolated_crash_is_contained_and_shrunk(forks, monkeypatch):
    monkeypatch.setattr(Framework, "survives_fork", forks)
    kernel = past_100_columns(lambda: ctypes.string_at(0))
    for subject in ({"shape": (None,)}, {"op": None, "reference": torch.relu, "shapes": "N"}):
        result = check(kernel, isolate=True, cases=20, **subject)
        finding = result.findings[0]
        assert finding.check == "crash" and "SIGSEGV" in finding.message
        assert [one.shape for one in finding.inputs.values()] == [(101,)]
        assert result.counts["pass"] > 5


def test_an_isolated_hang_is_a_timeout():
    kernel = past_100_columns(lambda: time.sleep(1000))
    result = check(kernel, isolate=True, timeout=0.25, shape=(None,), shrink=False)
    assert result.findings[0].check == "timeout"


def test_isolation_changes_no_result():
    def norm(x, weight, eps):
        r = torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
        return x * r * weight.detach(), r

    results = [check(norm, "rms_norm", backward=True, cases=20, isolate=one) for one in (0, 1)]
    assert "also judged" in str(results[1]) and "autograd gave None" in str(results[1])
    assert results[0].counts == results[1].counts


def test_an_isolated_exception_is_the_cause():
    with pytest.raises(gradgate.CheckError) as raised:
        check(lambda x: {}["no such tile"], cases=2, isolate=True, raise_exception=True)
    assert "KeyError: 'no such tile'" in str(raised.value.__cause__)


def test_jax_can_be_isolated():
    jax = pytest.importorskip("jax")
    assert check(lambda x: jax.numpy.tanh(x), "tanh", framework="jax", cases=3, isolate=True)


def with_sticky_error():
    is_dead = []

    def kernel(x):
        if is_dead or x.shape[-1] > 100:
            is_dead.append(True)
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return x.relu()

    return kernel


def test_a_sticky_error_is_a_crash_of_the_case_that_caused_it():
    result = check(with_sticky_error(), shape=(None,))
    (finding,) = result.findings
    assert finding.check == "crash" and finding.inputs["x"].size > 100
    assert result.counts["fail"] == 1 and "isolate=True" in str(result)
    isolated = check(with_sticky_error(), shape=(None,), isolate=True)
    assert isolated.findings[0].inputs["x"].shape == (101,) and isolated.counts["pass"] > 20


def test_a_sticky_error_in_the_first_calls_is_not_blamed_on_a_later_case():
    shapes = []

    def norm(x, weight):
        shapes.append(x.shape)
        if len(shapes) > 2:
            raise RuntimeError("Triton Error [CUDA]: misaligned address")
        return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5)

    (finding,) = check(norm, "rms_norm").findings
    assert finding.check == "crash" and len(shapes) == 3 and finding.inputs["x"].shape == shapes[2]

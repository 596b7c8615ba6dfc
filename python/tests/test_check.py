import pickle
import subprocess
import sys

import gradgate
import numpy
import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def check(function, op, **options):
    return gradgate.check(function, op, **{"level": "quick", **options})


def failure(function, op, **options):
    with pytest.raises(gradgate.CheckError) as raised:
        check(function, op, **options)
    return raised.value.result


def widened(function):
    """Computes 16-bit types in f32 and rounds once, as a fused kernel does."""

    def wide(x, *others, **attributes):
        dtype = torch.promote_types(x.dtype, torch.float32)
        others = [None if one is None else one.to(dtype) for one in others]
        return function(x.to(dtype), *others, **attributes).to(x.dtype)

    return wide


def rms_norm(x, weight, epsilon):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * weight


def layer_norm(x, weight=None, bias=None, *, epsilon):
    centred = x - x.mean(-1, keepdim=True)
    y = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + epsilon)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def batch_norm(x, scale, offset, epsilon):
    centred = x - x.mean((0, 1, 2))
    return centred * torch.rsqrt(centred.square().mean((0, 1, 2)) + epsilon) * scale + offset


ALL_TYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]

RIGHT = {
    "rms_norm": lambda x, weight, epsilon: widened(rms_norm)(x, weight, epsilon=epsilon),
    "layer_norm": lambda x, weight=None, bias=None, epsilon=0: widened(layer_norm)(
        x, weight, bias, epsilon=epsilon
    ),
    "fused_batch_norm": lambda x, scale, offset, epsilon: widened(batch_norm)(
        x, scale, offset, epsilon=epsilon
    ),
    "softmax": lambda x, axis: widened(lambda wide: wide.softmax(axis))(x),
    "log_softmax": lambda x, axis: widened(lambda wide: wide.log_softmax(axis))(x),
    "sigmoid": widened(torch.sigmoid),
    "tanh": torch.tanh,
    "relu": torch.nn.ReLU(),
    "exp": torch.exp,
    "constant_pad": torch.clone,  # With the default padding of 0.
}


@pytest.mark.parametrize("op", RIGHT)
def test_a_right_function_passes_in_every_type(op):
    result = check(RIGHT[op], op, dtypes=ALL_TYPES)
    assert result.counts["pass"] > 600
    assert f"{op} and {op}_grad in float64, float32, float16, bfloat16" in str(result)


def with_backward(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            y = forward(x)
            context.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(context, dy):
            return backward(dy, *context.saved_tensors)

    return lambda x: Function.apply(x)


def softmax_backward(dy, x, y):
    return y * (dy - (dy * y).sum(-1, keepdim=True))


@pytest.mark.parametrize(
    "op, forward, right",
    [
        ("softmax", lambda x: x.softmax(-1), softmax_backward),
        ("tanh", torch.tanh, lambda dy, x, y: dy * (1 - y * y)),
        ("relu", torch.relu, lambda dy, x, y: torch.where(x >= 0, dy, 0)),
    ],
)
def test_the_bound_for_recomputed_values_still_sees_a_small_error(op, forward, right):
    assert check(with_backward(forward, right), op)
    result = failure(with_backward(forward, lambda *saved: right(*saved) * 1.0001), op, cases=5)
    assert {finding.op for finding in result.findings} == {f"{op}_grad"}


def as_if_dense(tensor):
    """What a kernel reads that ignores a step along the last axis."""
    return tensor.as_strided(tensor.shape, (*tensor.stride()[:-1], min(tensor.stride(-1), 1)))


ignores_a_stride = with_backward(
    lambda x: x.softmax(-1), lambda dy, x, y: softmax_backward(as_if_dense(dy), x, y)
)


def test_a_failure_holds_the_shrunk_case_the_diagnosis_and_a_snippet():
    result = failure(ignores_a_stride, "softmax")
    finding = result.findings[0]
    assert (finding.op, finding.dtype, finding.output) == ("softmax_grad", "float32", "dx")
    assert "dy is not dense" in finding.trigger
    assert finding.inputs["dy"].size == 2
    assert finding.strides["dy"][-1] > 1
    assert "only when  dy is not dense" in str(result)

    names = {"function": ignores_a_stride}
    exec(finding.snippet, names)
    assert names["dy"].stride() == finding.strides["dy"]
    assert numpy.array_equal(names["dy"].numpy(), finding.inputs["dy"])
    right = softmax_backward(names["dy"], None, names["x"].softmax(-1))
    assert not torch.allclose(names["gradients"][0], right)

    replay = finding.snippet.rpartition("# ")[2]
    with pytest.raises(AssertionError, match="softmax_grad in float32"):
        exec(replay, {"gradgate": gradgate, "function": ignores_a_stride})
    exec(replay, {"gradgate": gradgate, "function": lambda x: x.softmax(-1)})


def test_contiguous_leaves_out_other_layouts():
    assert check(ignores_a_stride, "softmax", contiguous=True)


def test_a_failure_can_be_returned_saved_and_sent_to_another_process(tmp_path):
    out = tmp_path / "résultats du jour"
    result = check(torch.sin, "tanh", dtypes="bf16", raise_exception=False, out=out)
    assert not result and result.counts["fail"] > 0
    assert result.findings[0].inputs["x"].dtype == numpy.float32
    assert (out / "report.html").exists()
    assert str(pickle.loads(pickle.dumps(gradgate.CheckError(result)))) == str(result)


def test_only_the_shapes_and_attributes_asked_for_are_given():
    seen = []

    def function(x, weight, epsilon):
        seen.append((tuple(x.shape), epsilon))
        return rms_norm(x, weight, epsilon)

    options = {"shape": (None, range(64, 1025, 64)), "attributes": {"epsilon": [1e-6, 0.5]}}
    assert check(function, "rms_norm", **options).counts["unsupported"] == 0
    assert {len(shape) for shape, _ in seen} == {2}
    assert len({shape[0] for shape, _ in seen}) > 5
    assert 5 < len({shape[1] for shape, _ in seen} & set(range(64, 1025, 64)))
    assert all(shape[1] % 64 == 0 and 64 <= shape[1] <= 1024 for shape, _ in seen)
    assert {epsilon for _, epsilon in seen} == {1e-6, 0.5}


def test_shrinking_stays_among_the_shapes_asked_for():
    def function(x):
        return torch.tanh(x) * (2 if x.shape[1] >= 192 else 1)

    result = failure(function, "tanh", shape=(None, range(64, 1025, 64)), backward=False)
    assert result.findings[0].inputs["x"].shape == (1, 192)


def test_an_optional_input_is_left_out_only_as_the_signature_allows():
    seen = set()

    def function(x, weight=None, own_option=3):
        seen.add((weight is None, own_option))
        return layer_norm(x, weight, epsilon=1e-5)

    assert "checked only with epsilon=1e-05, normalized_rank=1, no bias" in str(
        check(function, "layer_norm")
    )
    assert seen == {(True, 3), (False, 3)}


def test_a_mask_parameter_gets_every_kind_of_mask():
    kinds = set()

    def attention(query, key, value, mask=None):
        kinds.add(None if mask is None else mask.dtype)
        return functional.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)

    options = {"backward": False, "contiguous": True, "raise_exception": False}
    check(attention, "scaled_dot_product_attention", **options)
    assert kinds == {None, torch.bool, torch.float32}


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda x: torch.tanh(x).double(), "gave y as float64"),
        (lambda x: torch.tanh(x).flatten(), "and not as float32"),
        (lambda x: None, "gave NoneType for y"),
        (lambda x: torch.tanh(x).detach(), "autograd gave None for dx"),
        (lambda x: x.detach().tanh_(), "is an input, and was changed"),
    ],
)
def test_misbehaviour_is_named(function, words):
    assert words in str(failure(function, "tanh", cases=20))


def test_an_exception_is_the_cause_of_the_failure():
    def function(x):
        raise KeyError("no such tile")

    with pytest.raises(gradgate.CheckError, match="no such tile") as raised:
        check(function, "tanh", cases=3)
    assert isinstance(raised.value.__cause__, KeyError)


def test_declining_everything_is_not_a_pass():
    def function(x):
        raise NotImplementedError("only on Tuesdays")

    assert "only on Tuesdays" in failure(function, "tanh", cases=3).unchecked[0]


def test_repeated_calls_may_differ_only_with_atomics():
    calls = []

    def function(x):
        calls.append(None)
        return x.sum() if len(calls) % 2 else x.flatten().flip(0).sum()

    assert failure(function, "sum", backward=False).findings[0].check == "determinism"
    assert check(function, "sum", backward=False, atomics=True)


@pytest.mark.parametrize(
    "function, op, options, error, words",
    [
        (torch.tanh, "tahn", {}, ValueError, "tanh"),
        (torch.tanh, "tanh_grad", {}, ValueError, "name tanh"),
        (torch.tanh, "coco_read", {}, ValueError, "files"),
        (torch.tanh, "tanh", {"dtypes": "float8"}, ValueError, "float8"),
        (torch.tanh, "tanh", {"dtypes": []}, ValueError, "no type"),
        (torch.tanh, "tanh", {"level": "deepest"}, ValueError, "deep"),
        (torch.tanh, "tanh", {"shape": (range(4, 0),)}, ValueError, "shape"),
        (torch.tanh, "tanh", {"shape": (1,) * 9}, ValueError, "shape"),
        (torch.tanh, "tanh", {"attributes": {"axis": 0}}, ValueError, "no attribute 'axis'"),
        (torch.tanh, "tanh", {"framework": "caffe"}, ValueError, "caffe"),
        (torch.tanh, "tanh", {"case": "v1:nonsense"}, ValueError, "case id"),
        (lambda x, w, offset: x, "rms_norm", {}, TypeError, r"needs offset.*epsilon=1e-05"),
        (lambda a: a, "matmul", {}, TypeError, "no parameter for b"),
    ],
)
def test_bad_arguments_are_no_verdict(function, op, options, error, words):
    with pytest.raises(error, match=words):
        check(function, op, **options)


def test_an_interrupt_passes_through():
    def function(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check(function, "tanh")


def test_a_crash_says_which_call_it_was():
    script = "import os, gradgate; gradgate.check(lambda x: os._exit(9), 'tanh', framework='numpy')"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 9
    assert "Python ended during tanh in f32\n  x: shape [" in process.stderr

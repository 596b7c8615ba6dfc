"""Functions as people write them, and what `check` says of bad arguments."""

import functools

import gradgate
import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def check(function, op=None, **options):
    return gradgate.check(function, op, **{"cases": 40, "raise_exception": False} | options)


def rms_norm(x, weight, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def attention(q, k, v, causal, sm_scale):
    return functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal, scale=sm_scale, enable_gqa=True
    )


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(context, x, negative_slope, unused=3):
        context.slopes = torch.where(x > 0, 1, x.new_tensor(negative_slope))
        return x * context.slopes

    @staticmethod
    def backward(context, dy):
        return dy * context.slopes, None


RIGHT = [
    (rms_norm, "rms_norm"),
    (functools.partial(rms_norm, eps=0.25), "rms_norm"),
    (functional.layer_norm, "layer_norm"),
    (functional.softmax, "softmax"),
    (functional.embedding, "embedding"),
    (
        lambda q, k, v, dropout_p=None: attention(q, k, v, False, dropout_p),
        "scaled_dot_product_attention",
    ),
    (lambda x, dim, keepdim: x.logsumexp(dim, keepdim), "logsumexp"),
    (lambda x, dim=None, keepdim=False: x.sum(dim, keepdim), "sum"),
    (lambda x, dim=0: x.mean(dim), "mean"),
    (attention, "scaled_dot_product_attention"),
    (lambda q, k, v, scale=None: attention(q, k, v, False, scale), "scaled_dot_product_attention"),
    (Scaled.apply, "leaky_relu"),
]


@pytest.mark.parametrize("function, op", RIGHT)
def test_a_right_function_with_pytorchs_names_passes(function, op):
    # PyTorch's attention drops a NaN (P11), which is not at issue here.
    findings = check(function, op, contiguous=True, cases=30).findings
    assert [one for one in findings if one.verdict == "fail" and "nan" not in one.message] == []


def test_an_optional_input_goes_to_the_parameter_of_its_name():
    loss = functional.binary_cross_entropy_with_logits  # It has size_average before pos_weight.
    assert check(loss, "bce_with_logits", shapes="B C, B C")


def test_a_default_is_the_value_to_judge_by_unless_another_is_pinned():
    assert "epsilon=1e-06" in str(check(rms_norm, "rms_norm"))
    assert check(rms_norm, "rms_norm", attributes={"eps": 0.5})
    assert not check(lambda x, weight, eps=1e-2: rms_norm(x, weight), "rms_norm")


def test_a_parameter_that_names_an_attribute_never_gets_a_tensor():
    seen = set()

    def norm(x, eps, weight=None):
        seen.add(type(eps))
        return functional.rms_norm(x, x.shape[-1:], weight, eps)

    assert check(norm, "rms_norm") and seen == {float}


@pytest.mark.parametrize("factor", [1, 1.1])
def test_overwriting_is_suggested_and_hides_no_wrong_value(factor):
    class InPlace(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(context, dy):
            a, b = context.saved_tensors
            db = factor * dy * a
            return dy.mul_(b), db

    options = {"shapes": "N, N", "contiguous": True}
    text = str(check(InPlace.apply, "mul", **options))
    assert "say so with overwrites=['dy']" in text
    assert ("db: has wrong values too" in text) == (factor != 1)
    assert check(InPlace.apply, "mul", overwrites=["dy"], **options).passed == (factor == 1)


def test_a_result_of_another_type_is_no_crash():
    finding = check(lambda x: x.float().relu(), "relu", dtypes="bfloat16").findings[0]
    assert finding.check == "type" and "add {'y': 'float32'} to dtypes" in finding.message


@pytest.mark.parametrize(
    "op, options, words",
    [
        (functional.silu, {}, "write reference=silu"),
        ("silu", {"time": "30s"}, "write it as time=30"),
        ("silu", {"shape": "4x8"}, r"shape=\(None, 128\)"),
        ("silu", {"products": ["tf32"]}, 'products="tf32"'),
        ("silu", {"backward": None}, "write True, False or a function"),
    ],
)
def test_a_bad_argument_says_what_to_write(op, options, words):
    with pytest.raises(TypeError, match=words):
        check(functional.silu, op, **options)


def test_a_loss_that_is_wrong_for_padding_alone_is_told_so():
    def loss(x, target, ignore_index=-100):
        total = functional.cross_entropy(x, target, ignore_index=ignore_index, reduction="sum")
        return total / (target != ignore_index).sum().clamp(min=1)

    result = check(loss, "cross_entropy", shape=(1, 17), backward=False, cases=200)
    assert "every target is ignore_index" in str(result)

"""16-bit types, mixed types and TF32: honest code passes by default, and the checks stay sharp."""

import gradgate
import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(function, op=None, **options):
    return gradgate.check(function, op, **{"level": "quick", "raise_exception": False} | options)


def swiglu(gate, up):
    return functional.silu(gate) * up


def test_a_chain_of_16_bit_ops_passes_and_a_stricter_class_names_the_option():
    assert "meets stepwise" in str(result := check(swiglu, "swiglu", dtypes="bfloat16")) and result
    strict = check(swiglu, "swiglu", dtypes="bfloat16", arithmetic="wide", backward=False)
    assert not strict and 'arithmetic="stepwise" accepts that' in str(strict)
    assert "truncating" not in str(strict)


STEPWISE = {
    "swiglu": swiglu,
    "softmax": lambda x, axis: (x - x.logsumexp(axis, True)).exp(),
    "mse_loss": lambda x, target: (x - target).square().mean(),
}


@pytest.mark.parametrize("op", STEPWISE)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_bias_of_two_percent_fails_where_each_step_rounds(op, dtype):
    def biased(*inputs, **attributes):
        attributes = {"axis": attributes["axis"]} if op == "softmax" else {}
        return (STEPWISE[op](*inputs, **attributes).float() * 1.02).to(inputs[0].dtype)

    functions = {"softmax": lambda x, axis: biased(x, axis=axis)}
    result = check(functions.get(op, lambda a, b: biased(a, b)), op, dtypes=dtype, backward=False)
    assert result.findings[0].verdict == "fail"


def test_a_16_bit_accumulator_fails_and_is_named():
    def serial(x):
        total = x.new_zeros(x.shape[:-1])
        for part in x.split(8, -1):
            total = total + part.sum(-1)
        return total

    result = check(
        serial, reference=lambda x: x.sum(-1), inputs=torch.rand(8, 8192).bfloat16(), fuzz=False
    )
    assert result.findings[0].verdict == "fail"


def cut_product(bits):
    def cut(x):
        return (x.contiguous().view(torch.int32) >> 23 - bits << 23 - bits).view(torch.float32)

    return lambda a, b: cut(a) @ cut(b)


@pytest.mark.parametrize(
    "subject",
    [
        {"op": "matmul"},
        {"reference": torch.matmul, "inputs": (torch.randn(5, 40), torch.randn(40, 7))},
    ],
)
def test_tf32_fails_by_default_is_named_and_passes_only_when_accepted(subject):
    options = subject | {"backward": False, "cases": 60}
    assert 'products="tf32" accepts that' in str(result := check(cut_product(10), **options))
    assert not result and check(cut_product(10), products="tf32", **options)
    if "op" in subject:
        assert not check(cut_product(7), products="tf32", **options)
    assert not check(cut_product(4), products="tf32", **options)


def test_each_input_of_a_reference_may_have_its_own_type():
    seen = set()

    def scaled(x, weight):
        return (x * weight).to(x.dtype)

    def kernel(x, weight):
        seen.add((x.dtype, weight.dtype))
        return scaled(x, weight)

    inputs, dtypes = (torch.randn(4, 8), torch.randn(8)), {"x": torch.bfloat16}
    assert check(kernel, reference=scaled, inputs=inputs, dtypes=dtypes, cases=20)
    assert seen == {(torch.bfloat16, torch.float32)}


def autocast_loss(x, weight):
    with torch.autocast("cpu", torch.bfloat16):
        return functional.cross_entropy(functional.linear(x, weight), torch.arange(2))


def norm_in_f32(x, weight):
    wide = x.float()
    return weight * (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def test_autocast_passes_against_itself_as_a_reference():
    assert check(
        autocast_loss,
        reference=autocast_loss,
        inputs=(torch.randn(2, 8), torch.randn(4, 8)),
        fuzz=False,
    )


def gradcheck(function, dtype, *shapes, factor=1):
    inputs = [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]
    inputs[0].register_hook(lambda gradient: factor * gradient)
    return gradgate.gradcheck(function, inputs, raise_exception=False).verdict


def test_gradcheck_takes_its_steps_from_a_type_that_the_function_casts_to():
    assert gradcheck(norm_in_f32, torch.float64, (2, 8), (8,)) == "pass"
    assert gradcheck(norm_in_f32, torch.float64, (2, 8), (8,), factor=2) == "fail"
    assert gradcheck(autocast_loss, torch.float32, (2, 8), (4, 8)) != "fail"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_gradcheck_fails_a_zero_or_negated_16_bit_gradient_and_no_right_one(dtype):
    def norm(x, weight):
        return functional.rms_norm(x, (64,), weight)

    assert [gradcheck(norm, dtype, (4, 64), (64,), factor=one) == "fail" for one in (1, 0, -1)] == [
        False,
        True,
        True,
    ]
    functions = torch.floor, torch.relu, torch.abs, torch.sum, torch.sign, torch.tan, torch.prod
    for function in (
        *functions,
        lambda x: (9 * x).sin(),
        lambda x: x.amax(1),
        lambda x: x.softmax(1),
    ):
        assert gradcheck(function, dtype, (4, 16)) != "fail", function


def mixed_rms_norm(x, weight, epsilon):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + epsilon) * weight).to(x.dtype)


def test_an_op_takes_a_type_for_each_operand():
    options = {"dtypes": {"x": torch.bfloat16, "weight": torch.float32}, "shapes": "B D, D"}
    assert (result := check(mixed_rms_norm, "rms_norm", **options)), str(result)

    def loses_dweight(x, weight, epsilon):
        return mixed_rms_norm(x, weight * 1.05 - 0.05 * weight.detach(), epsilon)

    finding = check(loses_dweight, "rms_norm", **options).findings[0]
    assert finding.output == "dweight" and "weight=f32/" in finding.case
    assert not check(loses_dweight, "rms_norm", case=finding.case)
    assert check(mixed_rms_norm, "rms_norm", case=finding.case)


def test_autocast_passes_once_its_output_type_is_named():
    linear = torch.autocast("cpu", torch.bfloat16)(lambda x, weight: functional.linear(x, weight))
    assert "add {'y': 'bfloat16'} to dtypes" in str(check(linear, "linear", backward=False))
    dtypes = {"x": "float32", "weight": "float32", "y": "bfloat16"}
    assert (result := check(linear, "linear", dtypes=dtypes)), str(result)


def test_tf32_is_accepted_where_pytorchs_own_switch_allows_it():
    def cut(a, b):
        return torch.matmul(
            *((one.view(torch.int32) & -(1 << 13)).view(torch.float32) for one in (a, b))
        )

    assert not check(cut, "matmul", backward=False)
    switch = torch.backends.mkldnn.matmul
    before, switch.fp32_precision = switch.fp32_precision, "tf32"
    result = check(cut, "matmul", backward=False)
    switch.fp32_precision = before
    assert result


def test_a_fast_tanh_in_a_fused_kernel_is_named_and_then_accepted():
    def approximate(x, digits=11):
        fraction, exponent = torch.frexp((x / 2).tanh())
        return x * (1 + torch.ldexp((fraction * 2**digits).round(), exponent - digits)) / 2

    options = {"reference": functional.silu, "inputs": torch.randn(8, 64), "backward": False}
    assert 'functions="fast" accepts that' in str(check(approximate, **options))
    assert (result := check(approximate, functions="fast", **options)), str(result)
    assert not check(lambda x: approximate(x, 6), functions="fast", **options)


def test_a_convolution_by_fft_is_named_and_then_accepted():
    def by_fft(x, weight):
        size = x.shape[-1]
        spectrum = torch.fft.rfft(x)[:, None] * torch.fft.rfft(weight, size).conj()
        return torch.fft.irfft(spectrum.sum(2), size)[..., : size - weight.shape[-1] + 1]

    x = torch.randn(2, 3, 500) * torch.logspace(-6, 0, 500)
    options = {
        "reference": functional.conv1d,
        "inputs": (x, torch.randn(4, 3, 5)),
        "fuzz": False,
        "backward": False,
        "strict": True,
    }
    assert not check(by_fft, **options)
    assert (result := check(by_fft, products="fft", **options)), str(result)


@pytest.mark.parametrize("op", ["sigmoid", "exp", "softmax"])
def test_a_biased_gradient_fails_although_its_forward_saves_in_16_bits(op):
    def biased(x):
        x = x.clone()
        if x.requires_grad:
            x.register_hook(lambda dx: (dx.float() * 1.02).to(dx.dtype))
        return x.softmax(-1) if op == "softmax" else getattr(x, op)()

    finding = check(biased, op, dtypes="bfloat16", shrink=False).findings[0]
    assert (finding.verdict, finding.output) == ("fail", "dx")


def test_a_sum_of_two_long_runs_of_equal_terms_may_drift():
    def bags(w, i):
        return w[i].mean(1)

    case = "v1:bags_grad:f32::dy=f32/2x1/normal:w=f32/30x1/normal:"
    case += "i=i64/2x23043/uniform,scale=16777216:seed=413889"
    options = {"reference": bags, "inputs": (torch.randn(30, 16), torch.randint(30, (6, 5)))}
    result = check(lambda w, i: functional.embedding_bag(i, w), case=case, **options)
    assert result.counts["pass"] + result.counts["imprecise"] == 1


def test_a_long_16_bit_product_may_lean():
    case = "v1:prod_grad:bf16:axes=-1,keep_axes=false:dy=bf16/36/normal:"
    case += "x=bf16/36x64/normal,scale=0.03125,shift=1:seed=256842"
    counts = check(lambda x, dim=-1: x.prod(dim), "prod", case=case).counts
    assert counts["pass"] + counts["inconclusive"] == 1

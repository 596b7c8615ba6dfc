"""Low-precision formats against ml_dtypes, torchao and PyTorch, and references that quantise."""

import json

import gradgate
import numpy
import pytest

torch = pytest.importorskip("torch")
ml_dtypes = pytest.importorskip("ml_dtypes")

FORMATS = {
    "e4m3fn": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
EVERY_BF16 = numpy.arange(1 << 16, dtype=numpy.uint16).view(ml_dtypes.bfloat16).reshape(256, 256)
FP8 = torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(function, op=None, **options):
    usual = {"level": "quick", "raise_exception": False, "backward": False}
    return gradgate.check(function, op, **usual | options)


@pytest.fixture
def verify(tmp_path, run_gradgate):
    def run(op, dtype, attributes, inputs, outputs):
        optional = {"quantize": [], "scaled_matmul_grad": ["zero_point_b"]}.get(op, ["zero_point"])
        inputs = inputs | dict.fromkeys(["tensor_scale", *optional], numpy.empty(0))
        for name, array in (inputs | outputs).items():
            numpy.save(tmp_path / f"{name}.npy", array)
        files = [{name: f"{name}.npy" for name in some} for some in (inputs, outputs)]
        case = {
            "op": op,
            "dtype": dtype,
            "attributes": attributes,
            "inputs": files[0],
            "outputs": files[1],
        }
        (tmp_path / "case.json").write_text(json.dumps({"format": 1} | case))
        return run_gradgate("verify", tmp_path / "case.json", "--strict")[0]

    return run


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_casts_of_every_bf16_agree_with_ml_dtypes(name, verify):
    codes = EVERY_BF16.astype(FORMATS[name])
    attributes = {
        "format": name,
        "scale_rule": "none",
        "saturate": ml_dtypes.finfo(codes.dtype).bits < 8,
    }
    process = verify("quantize", "bf16", attributes, {"x": EVERY_BF16}, {"q": codes})
    assert process.returncode == 0, process.stdout + process.stderr
    codes.view(numpy.uint8)[63, 128] += 1  # That of 1.
    assert (
        "1 of 65536"
        in verify("quantize", "bf16", attributes, {"x": EVERY_BF16}, {"q": codes}).stdout
    )


@pytest.mark.parametrize("name", [*FORMATS, "i4", "e8m0"])
def test_every_code_has_the_value_that_ml_dtypes_gives(name, verify):
    dtype = (FORMATS | {"i4": ml_dtypes.int4, "e8m0": ml_dtypes.float8_e8m0fnu})[name]
    bits = 4 if name == "i4" else ml_dtypes.finfo(dtype).bits
    codes = numpy.arange(1 << bits, dtype=numpy.uint8).view(dtype)[:, None]
    attributes, inputs = {"format": name}, {"q": codes, "scale": numpy.ones((1, 1), "float32")}
    values = codes.astype("float32")
    if name == "e8m0":
        attributes = {"format": "i8", "block": [1, 1], "scale_format": name}
        inputs = {"q": numpy.ones(codes.shape, "int8"), "scale": codes}
    process = verify("dequantize", "f32", attributes, inputs, {"y": values})
    assert process.returncode == 0, process.stdout + process.stderr
    assert verify("dequantize", "f32", attributes, inputs, {"y": values[::-1]}).returncode == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("error", [0, 1])
def test_casts_of_every_bf16_to_e8m0_agree_with_ml_dtypes(error):
    def kernel(x):
        codes = x.astype(ml_dtypes.float8_e8m0fnu)
        codes.view(numpy.uint8)[63, 128] += error
        return codes

    result = check(
        kernel, reference=lambda x: x.to(torch.float8_e8m0fnu), inputs=EVERY_BF16, fuzz=False
    )
    assert result.counts["fail"] == error and result.counts["pass"] == 1 - error, str(result)


def torchao_mx(name, rule):
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    types = {"e2m3": "fp6_e2m3", "e3m2": "fp6_e3m2", "e2m1": torch.float4_e2m1fn_x2}
    dtype = types.get(name) or getattr(torch, f"float8_{name}")

    def quantize(x):
        tensor = torch.from_numpy(x.astype("float32")).to(getattr(torch, x.dtype.name))
        scale, codes = mx.to_mx(
            tensor.contiguous(), dtype, 32, mx.ScaleCalculationMode[rule.upper()]
        )
        codes, scale = (one.view(torch.uint8).numpy() for one in (codes, scale))
        return codes if name == "e2m1" else codes.view(FORMATS[name]), scale.view(
            ml_dtypes.float8_e8m0fnu
        )

    return quantize


def check_mx(function, name, rule):
    attributes = {
        "format": name,
        "block": (1, 32),
        "scale_rule": rule,
        "packing": "low_first" if name == "e2m1" else "none",
    }
    sizes = {"M": range(1, 200), "K": range(32, 1025, 32)}
    return check(
        function,
        "quantize",
        framework="numpy",
        attributes=attributes,
        sizes=sizes,
        dtypes=["float32", "bfloat16"],
    )


@pytest.mark.parametrize("rule", ["floor", "ceil", "even", "rceil"])
@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e2m3", "e3m2", "e2m1"])
def test_mx_blocks_agree_with_torchao(name, rule):
    result = check_mx(torchao_mx(name, rule), name, rule)
    assert result, str(result)


@pytest.mark.parametrize("rule", ["ceil", "even", "rceil"])
def test_one_mx_rule_does_not_pass_for_another(rule):
    assert check_mx(torchao_mx("e2m1", "floor"), "e2m1", rule).counts["fail"]


def test_nvfp4_agrees_with_torchao():
    nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")

    def quantize(x, tensor_scale=None):
        scale = None if tensor_scale is None else tensor_scale[0]
        return nvfp4.nvfp4_quantize(x.contiguous(), 16, scale)[::-1]

    attributes = {"format": "e2m1", "block": (1, 16), "scale_rule": "nvfp4", "packing": "low_first"}
    sizes = {"M": range(1, 200), "K": range(16, 1025, 16)}
    result = check(
        quantize, "quantize", attributes=attributes, sizes=sizes, dtypes=["float32", "bfloat16"]
    )
    assert result, str(result)


def test_scaled_matmul_agrees_with_pytorch(run_gradgate):
    process, results = run_gradgate(
        "run", "--backend", "torch", "--op", "scaled_matmul", "--level", "quick", "--jobs", "1"
    )
    assert process.returncode == 0, process.stdout
    assert [group["conclusive"] > 50 for group in results["groups"]] == [True] * 3


def norm_to_fp8(x, weight):
    y = x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6) * weight
    scale = y.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 448
    return (y / scale).to(FP8), scale


def fused_norm_to_fp8(x, weight, cast=lambda y: y.to(FP8)):
    """It scales before it normalises, so a few codes differ."""
    weighted, inverse = (
        x.float() * weight,
        (x.float().square().mean(-1, keepdim=True) + 1e-6) ** -0.5,
    )
    scale = (weighted.abs().amax(-1, keepdim=True) * inverse).clamp(min=1e-12) * (1 / 448)
    return cast(weighted * (inverse / scale)), scale


def truncated(y):
    return (y.view(torch.int32) & -(1 << 20)).view(torch.float32).to(FP8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_norm_with_fp8_output_passes_with_other_codes_and_fails_if_it_truncates(dtype):
    inputs = torch.randn(2048, 1024).to(dtype), torch.randn(1024).to(dtype)
    inputs[0][:, 1], inputs[1][:2] = inputs[0][:, 0] * 16, torch.tensor([17 * 4, 448 / 4])  # Ties.
    ours, its = (one(*inputs)[0].float() for one in (norm_to_fp8, fused_norm_to_fp8))
    assert (ours != its).any()
    assert (result := check(fused_norm_to_fp8, reference=norm_to_fp8, inputs=inputs)), str(result)
    small = inputs[0][:8, :64], inputs[1][:64]
    result = check(
        lambda x, weight: fused_norm_to_fp8(x, weight, truncated),
        reference=norm_to_fp8,
        inputs=small,
    )
    assert (result.findings[0].verdict, result.findings[0].output) == ("fail", "y0")


def test_what_follows_a_rounding_is_judged_against_either_neighbour():
    def through(quantize):
        return lambda x, weight: torch.mul(quantize(x, weight)[0].float(), quantize(x, weight)[1])

    inputs = torch.randn(2048, 1024), torch.randn(1024)
    assert check(
        through(fused_norm_to_fp8), reference=through(norm_to_fp8), inputs=inputs, fuzz=False
    )
    unrounded = through(lambda x, weight: fused_norm_to_fp8(x, weight, lambda y: y))
    small = inputs[0][:64], inputs[1]
    assert check(unrounded, reference=through(norm_to_fp8), inputs=small, fuzz=False).counts["fail"]


@pytest.mark.parametrize("factor", [1, 1.001])
def test_a_reference_takes_fp8_inputs(factor):
    def product(a, b, scale_a, scale_b):
        return torch._scaled_mm(a, b.t(), scale_a, scale_b, out_dtype=torch.float32)

    def kernel(a, b, scale_a, scale_b):
        return a.float() @ b.float().t() * (scale_a * scale_b * factor)

    inputs = torch.randn(8, 32).to(FP8), torch.randn(16, 32).to(FP8), torch.rand(()), torch.rand(())
    result = check(kernel, reference=product, inputs=inputs)
    assert result.passed == (factor == 1), str(result)


def test_straight_through_gradients_agree_with_autograd(verify):
    def expect(op, attributes, inputs, outputs):
        arrays = [
            {name: one.detach().numpy() for name, one in some.items()} for some in (inputs, outputs)
        ]
        process = verify(op, "f32", attributes, *arrays)
        assert process.returncode == 0, process.stdout + process.stderr

    dy = torch.randn(6, 32)
    rows = {"format": "i8", "block": "1x0"}
    x, scale = torch.randn(6, 32).requires_grad_(), (torch.rand(6, 1) + 1) / 200
    zeros = torch.zeros(6, dtype=torch.int32)
    torch.fake_quantize_per_channel_affine(x, scale[:, 0], zeros, 0, -128, 127).backward(dy)
    assert 0 < x.grad.count_nonzero() < x.numel()
    expect("quantize_grad", rows, {"dy": dy, "x": x, "scale": scale}, {"dx": x.grad})

    a, b = (torch.randint(-128, 128, (count, 32), dtype=torch.int8) for count in (6, 32))
    (dscale,) = torch.autograd.grad(a * scale.requires_grad_(), scale, dy)
    expect("dequantize_grad", rows, {"dy": dy, "q": a, "scale": scale}, {"dscale": dscale})

    scale_b = torch.rand(32, 1)
    leaves = [one.detach().requires_grad_() for one in (a * scale, b * scale_b, torch.randn(32))]
    gradients = torch.autograd.grad(torch.nn.functional.linear(*leaves), leaves, dy)
    expect(
        "scaled_matmul_grad",
        {"format_a": "i8", "format_b": "i8", "block_a": "1x0", "block_b": "1x0"},
        {"dy": dy, "a": a, "b": b, "scale_a": scale, "scale_b": scale_b, "bias": leaves[2]},
        dict(zip(("da", "db", "dbias"), gradients, strict=True)),
    )

"""Training forwards, frozen inputs, further outputs and far strides."""

import itertools
import subprocess
import sys

import gradgate
import numpy
import pytest
from gradgate._engine import library_directory

torch = pytest.importorskip("torch")
functional = torch.nn.functional

pytestmark = pytest.mark.filterwarnings("error:gradgate did not judge")


def check(function, op, **options):
    return gradgate.check(function, op, **{"level": "quick", "raise_exception": False, **options})


def replays(finding, function):
    line = finding.snippet.rpartition("# ")[2]
    with pytest.raises(gradgate.CheckError) as raised:
        exec(line, {"gradgate": gradgate, "function": function})
    again = raised.value.result.findings[0]
    return (again.case, again.requires_grad) == (finding.case, finding.requires_grad)


def linear_with(forward_fault=None, backward_fault=None, missing=None):
    """Each fault is the inputs that require a gradient when it shows."""

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight, bias):
            context.save_for_backward(x, weight)
            y = x @ weight.T + (0 if bias is None else bias)
            return y + 1 if context.needs_input_grad == forward_fault else y

        @staticmethod
        def backward(context, dy):
            x, weight = context.saved_tensors
            needs = context.needs_input_grad
            dy = dy * 2 if needs == backward_fault else dy
            count = x.shape[:-1].numel()
            rows = dy.reshape(count, len(weight))
            gradients = dy @ weight, rows.T @ x.reshape(count, x.shape[-1]), rows.sum(0)
            return tuple(
                one if is_needed and needs != missing else None
                for one, is_needed in zip(gradients, needs, strict=True)
            )

    return lambda x, weight, bias=None: Linear.apply(x, weight, bias)


SUBSETS = list(itertools.product([False, True], repeat=3))


def names_in(subset):
    return tuple(itertools.compress(("x", "weight", "bias"), subset))


def test_a_function_that_computes_only_what_is_needed_passes():
    result = check(linear_with(), "linear")
    assert result and "no case ran" not in str(result)


@pytest.mark.parametrize("subset", SUBSETS)
def test_the_forward_is_judged_whichever_inputs_require_a_gradient(subset):
    function = linear_with(forward_fault=subset)
    result = check(function, "linear", backward=False)
    finding = result.findings[0]
    assert not result and (finding.op, finding.requires_grad) == ("linear", names_in(subset))
    names = {"function": function}
    exec(finding.snippet, names)
    right = functional.linear(names["x"], names["weight"], names.get("bias"))
    assert torch.allclose(names["result"], right + 1, atol=1e-5)
    assert replays(finding, function)


@pytest.mark.parametrize("subset", SUBSETS[1:])
def test_the_backward_is_judged_whichever_inputs_are_frozen(subset):
    function = linear_with(backward_fault=subset)
    result = check(function, "linear")
    finding = result.findings[0]
    assert not result and (finding.op, finding.requires_grad) == ("linear_grad", names_in(subset))
    assert f"mode       requires_grad on {', '.join(names_in(subset))}\n" in str(result)
    wrong, right = {"function": function}, {"function": linear_with()}
    exec(finding.snippet, wrong)
    exec(finding.snippet, right)
    assert len(wrong["gradients"]) == sum(subset)
    assert torch.equal(wrong["gradients"][0], 2 * right["gradients"][0])
    assert replays(finding, function)


def test_a_missing_gradient_fails_and_the_trigger_names_the_frozen_input():
    finding = check(linear_with(missing=(False, True, True)), "linear").findings[0]
    assert finding.verdict == "fail" and "x.requires_grad is false" in finding.trigger
    assert f"autograd gave None for {finding.output}" in finding.diagnosis[0]


def test_a_rule_among_the_gradients_holds_only_where_none_is_frozen():
    assert check(torch.maximum, "maximum")

    def function(a, b):  # Each side of a tie gets all of dy.
        y = torch.maximum(a, b).detach()
        return y + (a >= b) * (a - a.detach()) + (b >= a) * (b - b.detach())

    assert "identity" in {finding.check for finding in check(function, "maximum").findings}


def test_a_fault_under_no_grad_is_found():
    def function(x):
        return x.tanh() if torch.is_grad_enabled() else x.sin()

    finding = check(function, "tanh").findings[0]
    assert (finding.grad_mode, finding.trigger) == ("no_grad", ("grad_mode is no_grad",))
    names = {"function": function}
    exec(finding.snippet, names)
    assert torch.equal(names["result"], names["x"].sin())


def test_a_forward_alone_need_not_work_under_autograd():
    def function(x):
        return torch.from_numpy(numpy.asarray(numpy.tanh(x.numpy())))

    result = check(function, "tanh", backward=False)
    assert result and "where it raised with requires_grad, it ran without" in str(result)
    assert check(function, "tanh", cases=10).findings[0].verdict == "fail"


def test_a_short_run_says_which_modes_it_missed():
    assert "no case ran linear_grad with requires_grad on just" in str(
        check(linear_with(), "linear", cases=6, shape=(3, 4))
    )


def test_the_forward_rule_of_a_custom_vjp_is_judged():
    jax = pytest.importorskip("jax")

    def tanh_with(forward):
        function = jax.custom_vjp(jax.numpy.tanh)
        function.defvjp(lambda x: (forward(x), function(x)), lambda y, dy: (dy * (1 - y * y),))
        return lambda x: function(x)

    options = {"framework": "jax", "shape": (2,), "cases": 10}
    assert check(tanh_with(jax.numpy.tanh), "tanh", **options)
    finding = check(tanh_with(jax.numpy.sin), "tanh", **options).findings[0]
    assert (finding.op, finding.grad_mode) == ("tanh", "training")
    names = {"function": tanh_with(jax.numpy.sin)}
    exec(finding.snippet, names)
    assert names["result"] == pytest.approx(numpy.sin(names["x"]))


def layer_norm_with(further):
    def function(x, weight, bias, epsilon):
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        mean = wide.mean(-1, keepdim=True)
        variance = (wide - mean).square().mean(-1, keepdim=True)
        r = torch.rsqrt(variance + epsilon)
        y = ((wide - mean) * r * weight + bias).to(x.dtype)
        return y, *further(x, mean, variance, r)

    return function


@pytest.mark.parametrize(
    "further, judged",
    [
        (lambda x, m, v, r: (m, r), "result[1] as mean, result[2] as inverse_std"),
        (lambda x, m, v, r: (r.flatten(), None), "result[1] as inverse_std"),
        (lambda x, m, v, r: ((r, m),), "result[1][0] as inverse_std"),
        (lambda x, m, v, r: (m.to(x.dtype), r.to(x.dtype)), "result[2] as inverse_std"),
        (lambda x, m, v, r: (m, r) if x.requires_grad else (), "result[2] as inverse_std"),
    ],
)
def test_right_statistics_are_judged_in_any_order_shape_and_type(further, judged):
    result = check(layer_norm_with(further), "layer_norm", dtypes=["float32", "bfloat16"])
    assert result and judged in str(result)


@pytest.mark.parametrize(
    "further, output",
    [
        (lambda x, m, v, r: (m * 1.001, r), "mean"),
        (lambda x, m, v, r: (m, v.rsqrt()), "inverse_std"),
        (lambda x, m, v, r: (m, 2 * r), "inverse_std"),
        (lambda x, m, v, r: (torch.zeros_like(m), r), "mean"),
        (lambda x, m, v, r: (m + x.requires_grad, r), "mean"),
        (lambda x, m, v, r: (m + (x.shape[-1] > 64), r), "mean"),
        (lambda x, m, v, r: ({"inverse_std": v},), "inverse_std"),
    ],
)
def test_a_wrong_statistic_fails(further, output):
    function = layer_norm_with(further)
    result = check(function, "layer_norm", backward=False)
    finding = result.findings[0]
    assert not result and (finding.verdict, finding.output) == ("fail", output)
    assert replays(finding, function)


@pytest.mark.parametrize("shape", [None, (None, 512)])
@pytest.mark.parametrize(
    "further", [lambda x, m, v, r: (m, v), lambda x, m, v, r: (m * x.shape[-1], r)]
)
def test_another_statistic_in_an_output_s_place_is_neither_failed_nor_passed(further, shape):
    result = check(layer_norm_with(further), "layer_norm", backward=False, shape=shape)
    assert not result and all(finding.verdict != "fail" for finding in result.findings)
    assert "has the size of" in result.unchecked[0]


@pytest.mark.parametrize(
    "function, op",
    [
        (lambda x: (x.tanh(), x.sum()), "tanh"),
        (layer_norm_with(lambda x, m, v, r: (x, "saved")), "layer_norm"),
        (layer_norm_with(lambda x, m, v, r: (v, m, r)), "layer_norm"),
    ],
)
def test_what_is_no_output_of_the_op_is_named(function, op):
    with pytest.warns(UserWarning, match="did not judge result"):
        result = check(function, op)
    assert result and result.left_out[0].startswith("result[1] (float32)")


def test_the_snippet_of_a_backward_takes_the_first_result():
    def function(x):
        return x.tanh().detach() + x - x.detach(), None

    names = {"function": function}
    findings = check(function, "tanh", cases=5).findings
    exec(next(one for one in findings if one.op == "tanh_grad").snippet, names)
    assert torch.equal(names["gradients"][0], names["dy"])


FAR = 1 << 32


def run_in_little_memory(script):
    """In a process of its own, which may allocate a gigabyte more than its imports did."""
    lines = [
        "import resource, gradgate, torch",
        "pages = int(open('/proc/self/statm').read().split()[5])",
        "most = pages * resource.getpagesize() + (1 << 30)",
        "resource.setrlimit(resource.RLIMIT_DATA, (most, resource.RLIM_INFINITY))",
        script,
    ]
    process = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True)
    assert process.returncode == 0, process.stderr.decode()[-2000:]


def test_a_far_strided_gradient_takes_no_memory_for_its_gaps():
    operands = f"dy=f32/1x1x2x2/normal:dx=f32/1x1x2x2@0x0x{FAR}x1"
    case = f"v1:constant_pad_grad:f32:padding=0:{operands}:seed=1"
    run_in_little_memory(f"gradgate.check(torch.clone, 'constant_pad', case={case!r})")


def test_the_snippet_for_a_far_strided_input_takes_none_either():
    case = f"v1:tanh:f32::x=f32/2@{FAR}/normal:seed=1"
    run_in_little_memory(f"""
result = gradgate.check(torch.sin, 'tanh', case={case!r}, raise_exception=False)
assert result.findings[0].verdict == 'fail'
exec(result.findings[0].snippet, {{'gradgate': gradgate, 'sin': torch.tanh}})
""")


def test_the_torch_backend_takes_none_for_far_strided_running_averages():
    case = (
        "v1:fused_batch_norm:f32:saved_statistic=inverse_std,exponential_avg_factor=0.25"
        ":x=f32/2x2x2x2/normal:scale=f32/2/normal:offset=f32/2/normal"
        f":mean=f32/2@{FAR}/normal:variance=f32/2@{FAR}/positive:seed=1"
    )
    program = str(library_directory().parents[1] / "bin" / "gradgate")
    words = [program, "replay", case, "--backend", f"torch:python={sys.executable}"]
    run_in_little_memory(f"import subprocess; subprocess.run({words!r}, check=True)")

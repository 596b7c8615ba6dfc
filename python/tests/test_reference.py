"""check(kernel, reference=function): bounds that are derived from the user's own function."""

import copy
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gradgate
import numpy
import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional
randn = torch.randn

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tools/studies/references"))
fused = pytest.importorskip("fused")
spoiled = pytest.importorskip("spoiled")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(kernel, reference, *inputs, **options):
    options = {"level": "quick", "raise_exception": False} | options
    return gradgate.check(kernel, reference=reference, inputs=inputs or None, **options)


def failures(result):
    found = [one for first in result.findings for one in (first, *first.likewise)]
    return [one for one in found if one.verdict == "fail"]


def command(*words):
    program = Path(os.path.abspath(gradgate.__file__)).parents[4] / "bin/gradgate"
    return subprocess.run([program, *words], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", fused.PAIRS)
def test_an_honest_kernel_passes_and_fails_once_it_is_slightly_off(name):
    pair = fused.PAIRS[name]
    inputs = pair.inputs()
    result = check(pair.kernel, pair.reference, *inputs, cases=24, **pair.options)
    assert result and result.counts["pass"] > 20, result
    for spoil, suffix in (
        (spoiled.with_scaled_outputs, False),
        (spoiled.with_scaled_gradients, True),
    ):
        result = check(spoil(pair.kernel, 1.001), pair.reference, *inputs, fuzz=False)
        assert any(one.op.endswith("_grad") == suffix for one in failures(result)), result


def test_four_blocks_pass_and_one_gradient_that_is_slightly_off_fails():
    kernel, reference, inputs = fused.blocks(True), fused.blocks(False), fused.block_inputs(4, 32)
    assert check(kernel, reference, *inputs, fuzz=False)
    result = check(
        spoiled.with_one_scaled_gradient(kernel, 2, 1.001), reference, *inputs, fuzz=False
    )
    assert [one.output for one in failures(result)] == ["dqkv"]


def test_without_fuzzing_the_kernel_sees_only_the_given_values_and_strides():
    x, seen = randn(5, 7).T, []

    def wrong(given):
        seen.append(torch.equal(given, x) and given.stride() == x.stride())
        return given.exp() + 1e-3

    assert not check(wrong, torch.exp, x, fuzz=False)
    assert seen and all(seen)


def test_a_fault_that_the_example_lacks_is_found_shrunk_and_replayed():
    def kernel(x, weight):
        return fused.plain_rms_norm(x, weight) * (torch.arange(x.shape[1]) < 64)

    inputs = randn(4, 16), randn(16)
    assert check(kernel, fused.plain_rms_norm, *inputs, fuzz=False)
    finding = check(kernel, fused.plain_rms_norm, *inputs, backward=False).findings[0]
    assert finding.trigger == ("x.shape[1] is at least 65",) and finding.inputs["x"].shape == (
        1,
        65,
    )
    assert not check(kernel, fused.plain_rms_norm, *inputs, backward=False, case=finding.case)


def test_layouts_and_values_are_varied():
    def ignores_strides(x):
        return (
            x.as_strided(x.shape, x.contiguous().stride()).sin() if 0 not in x.stride() else x.sin()
        )

    def naive_softmax(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    assert (
        "x is"
        in failures(check(ignores_strides, lambda x: x.sin(), randn(3, 5), backward=False))[
            0
        ].trigger[0]
    )
    assert failures(check(naive_softmax, lambda x: x.softmax(-1), randn(3, 5), backward=False))
    # A reference that overflows does not make a right kernel wrong.
    assert check(lambda x: x.softmax(-1), naive_softmax, randn(3, 5))


def test_extents_stay_equal_keep_their_multiples_and_go_both_ways():
    shapes = []

    def reference(x, y, fixed):
        return x.unflatten(1, (4, -1)).sum(1).sum(1) * y * fixed.view(7).sum()

    def kernel(x, y, fixed):
        shapes.append((*x.shape, *y.shape, *fixed.shape))
        return reference(x, y, fixed)

    assert check(kernel, reference, randn(6, 24), randn(6), randn(7), backward=False)
    rows, columns, others, fixed = numpy.array(shapes).T
    assert (rows == others).all() and (columns % 4 == 0).all() and (fixed == 7).all()
    assert rows.min() < 6 < rows.max() and columns.min() < 24 < columns.max()


def test_shapes_and_sizes_stand_in_for_inputs():
    shapes = set()

    def kernel(x, scale, bias):
        shapes.add((x.shape, scale.shape, bias.shape))
        return torch.addcmul(bias, x, scale)

    sizes = {"B": range(1, 9), "D": [64, 128]}
    assert check(kernel, lambda x, scale, bias: x * scale + bias, shapes="B D, 1, D", sizes=sizes)
    assert shapes == {
        ((rows, width), (1,), (width,)) for rows in sizes["B"] for width in sizes["D"]
    }


def test_indices_stay_within_their_axis_and_keep_the_ignored_value():
    seen = []

    def kernel(x, target):
        seen.extend((one, x.shape[1]) for one in target.tolist())
        return functional.cross_entropy(x, target, reduction="sum")

    reference = lambda x, target: functional.cross_entropy(x, target, reduction="sum")  # noqa: E731
    assert check(kernel, reference, randn(4, 9), torch.tensor([1, -100, 2, 0]), backward=False)
    assert all(one == -100 or 0 <= one < limit for one, limit in seen)
    assert min(seen)[0] == -100 and max(seen)[0] > 9


@pytest.mark.parametrize(
    ("reference", "integers"),
    [
        (lambda x, given: torch.stack([part.sum(0) for part in x.split(given.tolist())]), [1, 2]),
        (lambda x, given: x[given].sum(0), [True, False, True]),
        (lambda x, given: torch.zeros_like(x).index_put((given,), x), [2, 0, 1]),
    ],
)
def test_integers_with_a_structure_keep_their_values(reference, integers):
    result = check(reference, reference, randn(3, 4), torch.tensor(integers))
    assert result and "only with the example's given" in str(result)


def test_an_empty_example_is_refused():
    for fuzz in True, False:
        with pytest.raises(ValueError, match="a is empty"):
            check(torch.add, times, randn(0, 4), randn(4), fuzz=fuzz)


def test_parameters_that_the_reference_closes_over_are_named_as_not_judged():
    layer = torch.nn.Linear(4, 3)
    with pytest.warns(UserWarning, match=r"shape \[3\], \[3, 4\] that the reference closes over"):
        assert check(lambda x: layer(x), lambda x: layer(x), randn(2, 4), fuzz=False)


def test_noise_in_a_gradient_that_is_all_zeros_is_no_failure():
    def kernel(a, b):
        return (a * 3 * (b - b.detach() + 1)) / 3 - a * (b - b.detach())

    with pytest.warns(UserWarning, match="imprecise"):
        result = check(kernel, lambda a, b: a * 1.1 / 1.1 + 0 * b, randn(50), randn(50), fuzz=False)
    assert result and result.counts["imprecise"]


class Checkpointed(torch.nn.Linear):
    def forward(self, x):
        return torch.utils.checkpoint.checkpoint(super().forward, x, use_reentrant=False)


def test_modules_that_run_again_in_the_backward_or_give_sparse_gradients():
    importlib.import_module("torch.utils.checkpoint")
    assert check(Checkpointed(4, 3), torch.nn.Linear(4, 3), randn(2, 4), cases=10)
    assert check(
        torch.nn.Embedding(9, 4, sparse=True),
        torch.nn.Embedding(9, 4),
        torch.tensor([1, 1, 5]),
        cases=10,
    )


def test_a_wrong_scale_in_bf16_attention_is_seen_in_the_norm_of_the_errors():
    inputs = [randn(2, 3, 40, 16).bfloat16() for _ in range(3)]
    assert check(fused.flash_attention, fused.plain_attention, *inputs, fuzz=False)
    assert failures(
        check(
            lambda q, k, v: fused.flash_attention(q * 1.1, k, v),
            fused.plain_attention,
            *inputs,
            fuzz=False,
            backward=False,
        )
    )


def test_a_branch_on_values_is_followed_in_each_case():
    def reference(x):
        return x.sin() if x.flatten()[0] > 0 else x.cos()

    assert check(
        lambda x: torch.where(x.flatten()[0] > 0, x.sin(), x.cos()),
        reference,
        randn(3, 4),
        cases=30,
    )
    assert failures(check(torch.sin, reference, randn(3, 4).abs() - 0.5, cases=30, backward=False))


def test_nesting_keywords_closures_and_writes_in_place():
    table = randn(5)

    def reference(parts, *, scale, state):
        state.mul_(0.5).add_(parts["a"].detach())
        total = parts["a"].clone()
        total[1:] += parts["b"][0][:-1] * scale
        return {"total": total * table, "top": (total.argmax(),)}

    def forgets_the_state(parts, *, scale, state):
        return reference(parts, scale=scale, state=state.clone())

    inputs, kwargs = {"a": randn(5), "b": [randn(5)]}, {"scale": 3, "state": randn(5)}
    before = kwargs["state"].clone()
    assert check(reference, reference, inputs, kwargs=kwargs, cases=20)
    result = check(forgets_the_state, reference, inputs, kwargs=kwargs, fuzz=False)
    assert [one.output for one in failures(result)] == ["state_after"]
    assert torch.equal(kwargs["state"], before)


class Norm(torch.nn.Module):
    def __init__(self, name, uses_weight=True):
        super().__init__()
        self.register_parameter(name, torch.nn.Parameter(torch.ones(24)))
        self._name, self._uses_weight = name, uses_weight

    def forward(self, x):
        weight = getattr(self, self._name)
        return fused.plain_rms_norm(
            x, weight if self._uses_weight else 1 + weight - weight.detach()
        )


def test_a_modules_parameters_are_inputs_that_vary():
    assert check(Norm("gain"), torch.nn.RMSNorm(24, 1e-6), randn(3, 24), cases=30)
    wrong = Norm("gain", uses_weight=False)
    assert check(wrong, Norm("weight"), randn(3, 24), fuzz=False)
    assert failures(check(wrong, Norm("weight"), randn(3, 24), cases=10, backward=False))
    with pytest.raises(ValueError, match=r"reference has weight \[8\], where the kernel has gain"):
        check(Norm("gain"), torch.nn.RMSNorm(8), randn(3, 8))


def test_a_modules_buffers_are_judged_and_left_alone():
    reference = torch.nn.BatchNorm1d(6)
    assert check(copy.deepcopy(reference), reference, randn(9, 6), fuzz=False)
    result = check(torch.nn.BatchNorm1d(6, momentum=0.11), reference, randn(9, 6), fuzz=False)
    assert failures(result)[0].output in ("running_mean_after", "running_var_after")
    assert reference.num_batches_tracked == 0 and not reference.running_mean.any()


def product_with(backward):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(context, dy):
            return backward(context.needs_input_grad, dy, *context.saved_tensors)

    return Product.apply


def times(a, b):
    return a * b


def test_frozen_inputs_are_tried():
    kernel = product_with(lambda needs, dy, a, b: (dy * b * (1 if all(needs) else 2), dy * a))
    finding = failures(check(kernel, times, randn(4), randn(4)))[0]
    assert finding.requires_grad == ("a",) and finding.trigger[0].startswith("frozen is")


def test_a_missing_gradient_fails_unless_only_the_others_require_one():
    kernel = product_with(lambda needs, dy, a, b: (dy * b, None))
    assert "autograd gave None for db" in str(check(kernel, times, randn(4), randn(4), fuzz=False))
    with pytest.warns(UserWarning, match="gradient of b"):
        assert check(kernel, times, randn(4, requires_grad=True), randn(4), cases=10)
    wrong = product_with(lambda needs, dy, a, b: (dy * b, dy))
    assert not check(wrong, times, randn(4, requires_grad=True), randn(4), fuzz=False)


@pytest.mark.parametrize(
    "subject",
    [{"reference": times, "inputs": (randn(4), randn(4))}, {"op": "mul", "shapes": "N, N"}],
)
def test_a_kernel_may_destroy_only_what_it_names(subject):
    kernel = product_with(lambda needs, dy, a, b: (dy * b, dy.mul_(a)))
    options = subject | {"cases": 12, "contiguous": True, "raise_exception": False}
    assert failures(gradgate.check(kernel, **options))[0].check == "memory"
    assert gradgate.check(kernel, overwrites=["dy"], **options)


def test_the_second_order_is_judged_for_references_ops_and_gradcheck():
    right = product_with(lambda needs, dy, a, b: (dy * b, dy * a))
    wrong = product_with(lambda needs, dy, a, b: (dy * b.detach(), dy * a))
    inputs = randn(5, requires_grad=True), randn(5, requires_grad=True)
    options = {"order": 2, "raise_exception": False}
    assert check(wrong, times, *inputs, cases=10) and check(
        right, times, *inputs, cases=10, **options
    )
    assert [
        (one.op, one.output)
        for one in failures(check(wrong, times, *inputs, fuzz=False, **options))
    ] == [("times_grad_grad", "db")]
    assert gradgate.check(right, "mul", shapes="N, N", cases=20, **options)
    assert (
        failures(gradgate.check(wrong, "mul", shapes="N, N", cases=20, **options))[0].op
        == "mul_grad_grad"
    )
    assert gradgate.gradcheck(wrong, inputs) and gradgate.gradcheck(right, inputs, **options)
    assert (
        "second order" in str(result := gradgate.gradcheck(wrong, inputs, **options)) and not result
    )


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("softmax", lambda x, axis: x.softmax(axis)),
        ("linear", lambda x, weight, bias=None: functional.linear(x, weight, bias)),
        (
            "rms_norm",
            lambda x, weight, epsilon: x
            * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt()
            * weight,
        ),
        ("cross_entropy", lambda x, target: functional.cross_entropy(x, target)),
    ],
)
def test_the_double_backward_of_a_catalogue_op_passes(op, function):
    result = gradgate.check(function, op, order=2, cases=40)
    assert result.reached[-1].op == op + "_grad_grad" and result.reached[-1].extents


def test_a_small_bias_in_bf16_is_seen_in_the_whole_tensor():
    pair = fused.PAIRS["swiglu_mlp"]
    inputs = [one.bfloat16() for one in (randn(32, 64), *pair.inputs()[1:])]
    assert check(pair.kernel, pair.reference, *inputs, fuzz=False)
    result = check(
        spoiled.with_scaled_outputs(pair.kernel, 1.02), pair.reference, *inputs, fuzz=False
    )
    assert failures(result)[0].message.startswith("y: as a whole it is")


def test_a_cast_permits_a_rounding_and_lower_precision_without_one_fails():
    def narrowed(x):
        return x.half().float().exp()

    assert check(torch.exp, narrowed, randn(300), fuzz=False) and check(
        narrowed, narrowed, randn(300), fuzz=False
    )
    assert not check(narrowed, torch.exp, randn(300), fuzz=False)
    x = randn(300, dtype=torch.float64)
    assert check(torch.exp, torch.exp, x, cases=20)
    assert not check(lambda x: x.float().exp().double(), torch.exp, x, fuzz=False)


def test_either_side_of_a_kink_or_a_tie_passes():
    x = torch.tensor([[0.0, 1, 1, -2, -1, 0.5], [1, 2, 3, 4, 5, 6]] * 50)
    assert check(torch.relu, lambda x: x.clamp(min=0), x, fuzz=False)
    assert check(torch.relu, lambda x: torch.where(x >= 0, x, 0), x, fuzz=False)
    assert check(lambda x: x.max(1).values, lambda x: x.amax(1), x, fuzz=False)
    x = torch.cat([torch.ones(20, 100), randn(20, 300) - 9], 1)
    x[0] = randn(400)
    assert check(
        lambda x: x.topk(2).values,
        lambda x: x.sort(1, descending=True).values[:, :2],
        x,
        fuzz=False,
    )


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: x.lgamma(), "aten.lgamma"),
        (lambda x: x + torch.rand_like(x), "which is random"),
        (lambda x: torch.from_numpy(x.detach().numpy() * 2), "NumPy"),
        (lambda x: product_with(None)(x, x), "autograd.Function"),
        (lambda x: 3, "no tensor"),
    ],
)
def test_a_reference_that_has_no_bound_is_refused_by_name(reference, words):
    with pytest.raises(ValueError, match=words):
        check(torch.exp, reference, randn(3))


def test_numpy_and_jax_kernels():
    x = numpy.linspace(-2, 2, 12, dtype=numpy.float32).reshape(3, 4)
    assert check(numpy.sin, torch.sin, x, backward=lambda dy, x: dy * numpy.cos(x), cases=20)
    assert not check(numpy.sin, torch.sin, x, backward=lambda dy, x: dy * numpy.sin(x), fuzz=False)
    jax = pytest.importorskip("jax")
    assert check(jax.numpy.sin, torch.sin, jax.numpy.asarray(x), order=2, cases=5)
    assert not check(
        lambda x: jax.numpy.sin(jax.lax.stop_gradient(x)),
        torch.sin,
        jax.numpy.asarray(x),
        fuzz=False,
    )
    assert gradgate.gradcheck(jax.numpy.sin, jax.numpy.asarray(x), order=2)


def test_a_baseline_excuses_only_the_known_fault(tmp_path):
    def kernel_with(is_wrong):
        def kernel(x):
            return x.exp() * (2 if is_wrong(x) else 1)

        return kernel

    options = {
        "baseline": tmp_path / "known.json",
        "backward": False,
        "cases": 40,
        "contiguous": True,
    }
    odd = kernel_with(lambda x: len(x) % 2)
    assert check(odd, torch.exp, randn(6), update_baseline=True, **options)
    assert (
        "known failure" in str(result := check(odd, torch.exp, randn(6), seed=2, **options))
        and result
    )
    assert not check(kernel_with(lambda x: True), torch.exp, randn(6), **options)


def cube(x):
    return x**3


def test_a_plugin_is_checked_and_its_failure_replays_without_python(tmp_path):
    for name, factor in ("right", 3), ("wrong", 3.01):
        source = Path(__file__).with_name("cube_plugin.c")
        options = "-shared", "-fPIC", f"-I{ROOT}/include", f"-DFACTOR={factor}"
        subprocess.run(
            [shutil.which("cc"), *options, source, "-o", tmp_path / f"{name}.so"], check=True
        )
    assert check(tmp_path / "right.so", cube, randn(9), cases=30)
    result = check(tmp_path / "wrong.so", cube, randn(9), cases=30, out=tmp_path / "out")
    assert failures(result)[0].op == "cube_grad"

    assert (
        "gradgate.check("
        in json.loads((tmp_path / "out/results.json").read_text())["findings"][0]["replay"]
    )
    folder = next((tmp_path / "out/failures").iterdir())
    assert json.loads((folder / "graph.json").read_text())["format"] == 1
    assert command("verify", folder).returncode == 1
    assert command("replay", folder, "--backend", tmp_path / "wrong.so").returncode == 1
    assert command("replay", folder, "--backend", tmp_path / "right.so").returncode == 0
    (folder / "graph.json").write_text("{}")
    broken = command("verify", folder)
    assert broken.returncode == 2 and "graph.json" in broken.stdout + broken.stderr


def test_ties_whose_gradients_cancel_may_be_broken_in_any_way():
    def pool(x):
        return torch.nn.functional.max_pool1d(x, 3, 2, 1)

    # In a third of the rows each odd element is the first maximum of only one of its two windows.
    x = torch.randn(1, 96, 4096)
    x[:, :32] = torch.tensor([0.0, 1]).repeat(2048)
    dy = torch.tensor([1.0, -1]).repeat(1024) * (1 + torch.rand(1, 96, 2048) / 1000)
    dy[:, :32, ::7] = torch.randn(32, 293)
    with gradgate.audit() as watched:
        pool(x.requires_grad_()).backward(dy)
    assert watched.result.counts["pass"] == 1

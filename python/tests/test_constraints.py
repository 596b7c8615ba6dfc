"""What a kernel takes: stated, or learnt from what it declines."""

import re

import gradgate
import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional

ATTENTION = "scaled_dot_product_attention"


def self_attention(shapes, most_keys=None):
    def attention(q, k, v):
        if not q.shape == k.shape == v.shape or q.shape[3] not in (16, 32, 64):
            raise NotImplementedError
        shapes.append(q.shape)
        q, k, v = (
            one.double().contiguous() for one in (q, k[:, :, :most_keys], v[:, :, :most_keys])
        )
        return ((q @ k.mT / q.shape[3] ** 0.5).softmax(-1) @ v).float()

    return attention


def check(function, op, **options):
    return gradgate.check(
        function, op, level="quick", backward=False, raise_exception=False, **options
    )


def test_a_kernel_that_declines_most_cases_still_gets_long_ones_at_each_head_size():
    shapes = []
    result = check(self_attention(shapes), ATTENTION, cases=300)
    assert result.passed, result
    assert {shape[3] for shape in shapes if shape[2] > 64} == {16, 32, 64}
    longest = int(re.search(r"L 1 to (\d+)", result.reached[0].extents)[1])
    assert longest > 128 and longest in {shape[2] for shape in shapes}

    (finding,) = check(self_attention([], most_keys=64), ATTENTION).findings
    assert finding.trigger == ("L is at least 65",)


def test_stated_shapes_and_sizes_hold_for_every_call():
    shapes = []
    result = check(
        self_attention(shapes, most_keys=128),
        ATTENTION,
        shapes="B H L E, B H L E, B H L E",
        sizes={"E": [32, 64], "L": range(64, 513, 64)},
    )
    assert result.counts["unsupported"] == 0
    assert {shape[2] % 64 for shape in shapes} == {0}
    assert result.findings[0].inputs["key"].shape == (1, 1, 192, 32)


def test_a_setting_is_pinned_as_an_attribute_is():
    kernels = set()

    def convolution(x, weight):
        kernels.add(weight.shape[2:])
        if x.numel() == 0:
            raise NotImplementedError
        return functional.conv2d(x.double(), weight.double()).float()

    assert check(
        convolution, "conv2d", attributes={"kernel_size": (5, 7)}, cases=20, contiguous=True
    )
    assert kernels == {(5, 7)}


def test_one_fault_in_several_types_is_one_finding():
    def relu(x):
        return x.relu() + (x.numel() > 40)

    (finding,) = check(relu, "relu", dtypes=["float32", "float64", "bfloat16"]).findings
    assert finding.trigger == ("elements is at least 41",)
    assert len({one.dtype for one in (finding, *finding.likewise)}) == 3


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"sizes": {"Q": 3}}, ValueError, "sizes: unknown axis"),
        ({"sizes": {"M": 2.5}}, TypeError, "sizes holds 2.5"),
        ({"sizes": [3]}, TypeError, "not a mapping"),
        ({"shapes": ("M", "K")}, TypeError, "not text"),
        ({"shapes": "M K", "shape": (2, 2)}, ValueError, "not both"),
        ({"shapes": "M 3, 4 N"}, ValueError, "fit no case of matmul"),
    ],
)
def test_bad_constraints_are_named(options, error, cause):
    with pytest.raises(error, match=cause):
        check(torch.matmul, "matmul", **options)

import gradgate
import pytest

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def audit(step, **options):
    with gradgate.audit(raise_exception=False, **options) as watched:
        step()
    return watched.result


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4)
        self.head = nn.Linear(4, 5)

    def forward(self, x):
        return self.head(self.norm(self.convolution(x).relu_()).permute(0, 2, 3, 1).contiguous())


@pytest.mark.parametrize("autocast", [False, True])
def test_a_right_step_passes_and_is_not_changed(autocast):
    model, x = Block(), torch.randn(2, 3, 9, 9)

    def step():
        model.zero_grad()
        with torch.autocast("cpu", enabled=autocast):
            loss = model(x).float().square().mean()
        loss.backward()

    step()
    before = model.convolution.weight.grad.clone()
    result = audit(step)
    assert result and not result.left_out, str(result)
    assert {"conv2d", "relu_", "instance_norm", "linear"} <= {one.op for one in result.calls}
    assert torch.equal(model.convolution.weight.grad, before)


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the fault is of 2.13")
def test_a_model_of_stock_layers_shows_p1():
    model = Block()
    result = audit(lambda: model(torch.randn(1, 3, 9, 9)).square().mean().backward())
    worst = result.calls[0]
    assert (worst.verdict, worst.op, worst.module) == ("fail", "instance_norm", "norm")
    assert worst.source.startswith(__file__) and result.counts["fail"] == 1
    assert worst.findings[0].inputs["dy"].size < 20


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.save_for_backward(x * factor)
        return x**3

    @staticmethod
    def backward(context, dy):
        return 3 * context.saved_tensors[0] ** 2 * dy, None


cube = Cube.apply  # Bound before any audit begins.


class Gate(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.weight, self.factor = nn.Parameter(torch.randn(6)), factor

    def forward(self, x):
        return cube(x * self.weight, self.factor)


@pytest.mark.parametrize(
    "references",
    [{Cube: lambda x, factor: x * x * x}, {Gate: lambda gate, x: (x * gate.weight) ** 3}],
)
def test_custom_code_is_judged_by_its_reference_and_blamed_alone(references):
    for factor in (1, 1.01):
        model = nn.Sequential(nn.Linear(6, 6), Gate(factor), nn.Linear(6, 2))
        result = audit(lambda: model(torch.randn(5, 6)).sum().backward(), references=references)
        assert [one.module for one in result.calls if one.verdict == "fail"] == ["1"] * (
            factor != 1
        )
        assert not result.left_out


def test_what_cannot_be_judged_is_listed():
    x = torch.randn(8, requires_grad=True)
    result = audit(lambda: functional.dropout(cube(x, 1)).exp().sum().backward())
    assert result and result.counts["unjudged"] == 2
    assert "give references={Cube: FUNCTION}" in str(result) and "which is random" in str(result)


def test_alike_calls_are_judged_once():
    result = audit(lambda: [torch.ones(3).sin() for _ in range(50)])
    assert [(one.op, one.count) for one in result.calls] == [("sin", 50)]


def test_an_empty_audit_fails_and_an_exception_passes_through():
    with pytest.raises(gradgate.CheckError, match="no floating-point call"):
        with gradgate.audit():
            torch.arange(3) + 1
    own = nn.Module._call_impl
    with pytest.raises(KeyError), gradgate.audit():
        raise KeyError
    assert nn.Module._call_impl is own

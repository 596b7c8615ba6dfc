"""The graph of each kind of ATen op gives PyTorch's own values and gradients, and no others."""

import gradgate
import pytest

torch = pytest.importorskip("torch")
nn = torch.nn.functional

INDEX = torch.tensor([[2, 0, 2], [1, 3, 3]])


def written(x):
    y = x.clone()
    y[:, 1:3].mul_(x[:, :2]).add_(1)
    y.transpose(1, 2)[0, 0] = x[1, :, 0]
    return y


FUNCTIONS = {
    "pointwise": lambda x: x.sinh() + x.atan() * x.erfc() + nn.mish(x) + nn.gelu(x) + nn.elu(x),
    "powers": lambda x: x.abs() ** x + torch.atan2(x, x.flip(0)) + (x / 5).asin() + nn.softplus(x),
    "rounding": lambda x: (4 * x).round() * x + x.remainder(0.7) + (3 * x).long() * x,
    "reductions": lambda x: (x.var(1), x.logsumexp((0, 2)), x.prod(2), x.norm(3, 1), x.amin(0)),
    "softmaxes": lambda x: (x.softmax(1), x.log_softmax(2)),
    "scans": lambda x: (x.cumsum(1), x.cumprod(2), x.cummax(1), (x / 4).logcumsumexp(2)),
    "sorting": lambda x: (x.sort(1), x.topk(2), x.median(2), x.argmin()),
    "products": lambda x: (x @ x.mT, torch.einsum("abc,dbc->ad", x, x), torch.cdist(x, x + 1)),
    "convolution 1d": lambda x: nn.conv1d(x, x[:, :2, :3], stride=2, padding=1, groups=2),
    "convolution 2d": lambda x: nn.conv_transpose2d(
        x[None], x[:, None, :2, :3], stride=2, padding=1
    ),
    "convolution 3d": lambda x: nn.conv3d(x[None], x[None, None, :, :2, :2], padding=1, dilation=2),
    "pooling": lambda x: (
        nn.max_pool2d(x, 2, 1, 1),
        nn.avg_pool3d(x[None], 2, ceil_mode=True),
        nn.adaptive_avg_pool1d(x, 3),
    ),
    "resizing": lambda x: (
        nn.interpolate(x[None], (7, 3), mode="bilinear"),
        nn.pad(x, (2, 1), "reflect"),
    ),
    "indexing": lambda x: (
        x[:, INDEX],
        x[0].gather(1, INDEX),
        nn.embedding(INDEX, x[0], 2),
        x[x > 0],
    ),
    "scatters": lambda x: (
        x[0].scatter_add(1, INDEX, x[1, :2, :3]),
        x[0].scatter_reduce(0, INDEX, x[1, :2, :3], "amax"),
    ),
    "views": lambda x: torch.cat(
        [x.unfold(2, 2, 2).flatten(), x.diagonal(1, 1, 2).flatten(), x.roll(2, 1).tril().flatten()]
    ),
    "bags": lambda x: [
        nn.embedding_bag(INDEX, x[0], mode=mode, padding_idx=1) for mode in ("mean", "max")
    ],
    "writes": written,
    "norms": lambda x: (nn.layer_norm(x, (5,), x[0, 0]), nn.group_norm(x, 2), nn.instance_norm(x)),
    "attention": lambda x: nn.scaled_dot_product_attention(x, x.flip(0), x.sin(), is_causal=True),
    "stopped gradients": lambda x: x * x.detach() + (x.round() - x).detach(),
}


def scaled(result):
    if torch.is_tensor(result):
        return result * 1.001 if result.is_floating_point() else result
    return [scaled(one) for one in result]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pytorch_passes_against_its_own_graph_and_fails_when_scaled(name):
    function, x = FUNCTIONS[name], torch.randn(2, 4, 5, generator=torch.Generator().manual_seed(0))
    options = {"reference": function, "inputs": x, "fuzz": False, "raise_exception": False}
    result = gradgate.check(function, **options)
    assert result and result.counts["pass"] == 2, result
    assert gradgate.check(lambda x: scaled(function(x)), **options).counts["fail"] == 2

"""Honest fused kernels, each beside a plain function that takes another route to its answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import functional

Function = Callable[..., Any]
randn = torch.randn


@dataclass(frozen=True)
class Pair:
    kernel: Function
    reference: Function
    inputs: Callable[[], tuple[Any, ...]]
    options: dict[str, Any] = field(default_factory=dict)


def plain_rms_norm(x: Any, weight: Any) -> Any:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


class RmsNorm(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(context: Any, x: Any, weight: Any) -> Any:
        inverse = ((x.float() * x.float()).sum(-1, keepdim=True) / x.shape[-1] + 1e-6).rsqrt()
        context.save_for_backward(x, weight, inverse)
        return (x * inverse * weight).to(x.dtype)

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        x, weight, inverse = context.saved_tensors
        scaled, unit = dy.float() * weight, x * inverse
        return inverse * (scaled - unit * (scaled * unit).mean(-1, keepdim=True)), (dy * unit).sum(
            0
        )


def plain_layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias


def plain_group_norm(x: Any, weight: Any, bias: Any) -> Any:
    unit = plain_layer_norm(x.reshape(len(x), 2, -1), 1, 0).reshape(x.shape)
    return unit * weight[:, None] + bias[:, None]


def plain_softmax(x: Any) -> Any:
    powers = (x - x.amax(-1, keepdim=True).detach()).exp()
    return powers / powers.sum(-1, keepdim=True)


def online_softmax(x: Any) -> Any:
    top, total = x.new_full((len(x), 1), -math.inf), 0.0
    for block in x.split(max(x.shape[1] // 4, 16), 1):
        top, before = torch.maximum(top, block.detach().amax(1, keepdim=True)), top
        total = total * (before - top).exp() + (block - top).exp().sum(1, keepdim=True)
    return (x - top).exp() / total


def plain_attention(q: Any, k: Any, v: Any) -> Any:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(is_later, -math.inf).softmax(-1) @ v


def flash_attention(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(
        q.contiguous(), k.contiguous(), v.contiguous(), is_causal=True
    )


class LinearCrossEntropy(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """Keeps the log-sum-exp, and computes the logits again in chunks."""

    @staticmethod
    def forward(context: Any, x: Any, weight: Any, target: Any) -> Any:
        logits = (x @ weight.T).float()
        lse = logits.logsumexp(1)
        context.save_for_backward(x, weight, target, lse)
        return (lse - logits.gather(1, target[:, None])[:, 0]).mean().to(x.dtype)

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        x, weight, target, lse = context.saved_tensors
        slopes = ((x @ weight.T).float() - lse[:, None]).exp()
        slopes[torch.arange(len(x)), target] -= 1
        slopes = (slopes * (dy.float() / len(x))).to(x.dtype)
        return slopes @ weight, slopes.T @ x, None


def plain_recurrence(q: Any, k: Any, v: Any, log_decay: Any) -> Any:
    state, outputs = q.new_zeros(q.shape[1], v.shape[1]), []
    for step in range(len(q)):
        state = state * log_decay[step].exp() + k[step, :, None] * v[step]
        outputs.append(q[step] @ state)
    return torch.stack(outputs)


def chunked_recurrence(q: Any, k: Any, v: Any, log_decay: Any) -> Any:
    state, outputs = q.new_zeros(q.shape[1], v.shape[1]), []
    for queries, keys, values, logs in zip(
        *(one.split(32) for one in (q, k, v, log_decay)), strict=True
    ):
        total = logs.cumsum(0)
        decays = (total[:, None] - total).tril().exp().tril()
        outputs.append(
            (queries @ keys.T * decays) @ values + queries * total.exp()[:, None] @ state
        )
        state = state * total[-1].exp() + (keys * (total[-1] - total).exp()[:, None]).T @ values
    return torch.cat(outputs)


def recurrence_inputs(steps: int) -> tuple[Any, ...]:
    return (
        randn(steps, 16),
        randn(steps, 16),
        randn(steps, 12),
        functional.logsigmoid(randn(steps) + 2),
    )


def blocks(is_fused: bool) -> Function:
    """Transformer blocks with four heads. Each weight has a first axis for the block."""

    def forward(x: Any, gains: Any, qkv: Any, mix: Any, up: Any, down: Any) -> Any:
        def norm(values: Any, gain: Any) -> Any:
            return (
                functional.rms_norm(values, gain.shape, gain, 1e-6)
                if is_fused
                else plain_rms_norm(values, gain)
            )

        for block in range(len(gains)):
            q, k, v = (
                (norm(x, gains[block, 0]) @ qkv[block])
                .unflatten(-1, (3, 4, -1))
                .permute(2, 0, 3, 1, 4)
            )
            x = (
                x
                + (flash_attention if is_fused else plain_attention)(q, k, v)
                .transpose(1, 2)
                .flatten(2)
                @ mix[block]
            )
            gate, values = (norm(x, gains[block, 1]) @ up[block]).chunk(2, -1)
            x = (
                x
                + ((functional.silu(gate) if is_fused else gate * gate.sigmoid()) * values)
                @ down[block]
            )
        return x

    return forward


def block_inputs(count: int, width: int = 64) -> tuple[Any, ...]:
    shapes = (width, 3 * width), (width, width), (width, 4 * width), (2 * width, width)
    return (
        randn(2, 48, width),
        1 + randn(count, 2, width) / 8,
        *(randn(count, *one) / one[0] ** 0.5 for one in shapes),
    )


def plain_rotation(x: Any, angle: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * angle.cos()[:, None] + torch.cat([-second, first], -1) * angle.sin()[:, None]


def complex_rotation(x: Any, angle: Any) -> Any:
    turned = torch.complex(*x.float().chunk(2, -1)) * torch.exp(1j * angle.float())[:, None]
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


def plain_convolution(x: Any, weight: Any, bias: Any) -> Any:
    padded = functional.pad(x, (3, 0))
    total = bias[:, None] + sum(
        padded[..., tap : tap + x.shape[-1]] * weight[:, tap, None] for tap in range(4)
    )
    return total * total.sigmoid()


def causal_convolution(x: Any, weight: Any, bias: Any) -> Any:
    return functional.silu(
        functional.conv1d(x, weight[:, None], bias, padding=3, groups=len(bias))[..., :-3]
    )


def plain_gelu(x: Any) -> Any:
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def plain_adam(weight: Any, gradient: Any, first: Any, second: Any) -> Any:
    first, second = 0.9 * first + 0.1 * gradient, 0.99 * second + 0.01 * gradient**2
    return weight - 0.01 * first / (second.sqrt() + 1e-8), first, second


def fused_adam(weight: Any, gradient: Any, first: Any, second: Any) -> Any:
    first, second = (
        first.lerp(gradient, 0.1),
        (second * 0.99).addcmul(gradient, gradient, value=0.01),
    )
    return weight.addcdiv(first, second.sqrt() + 1e-8, value=-0.01), first, second


def split_product(a: Any, b: Any) -> Any:
    parts = zip(a.float().chunk(3, 1), b.float().chunk(3, 0), strict=True)
    return torch.stack([left @ right for left, right in parts]).sum(0).to(a.dtype)


def plain_router(x: Any) -> Any:
    top = x.softmax(-1).topk(2).values
    return top / top.sum(-1, keepdim=True)


def plain_lstm(gates: Any, cell: Any) -> Any:
    keep, take, give, new = gates.unbind(1)
    cell = cell / (1 + (-keep).exp()) + new.tanh() / (1 + (-take).exp())
    return cell.tanh() / (1 + (-give).exp()), cell


def fused_lstm(gates: Any, cell: Any) -> Any:
    keep, take, give = gates[:, :3].sigmoid().unbind(1)
    cell = (keep * cell).addcmul(take, gates[:, 3].tanh())
    return give * cell.tanh(), cell


def rows(*shapes: tuple[int, ...]) -> Callable[[], tuple[Any, ...]]:
    return lambda: tuple(map(randn, shapes))


X, W = (8, 64), (64,)
PAIRS = {
    "rms_norm": Pair(RmsNorm.apply, plain_rms_norm, rows(X, W)),
    "add_rms_norm": Pair(
        lambda x, r, w: (RmsNorm.apply(x + r, w), x + r),
        lambda x, r, w: (plain_rms_norm(x + r, w), x + r),
        rows(X, X, W),
    ),
    "layer_norm": Pair(
        lambda x, w, b: functional.layer_norm(x.float(), w.shape, w.float(), b.float()).to(x.dtype),
        plain_layer_norm,
        rows(X, W, W),
    ),
    "group_norm_silu": Pair(
        lambda x, w, b: functional.silu(
            functional.group_norm(x.float().contiguous(), 2, w.float(), b.float())
        ).to(x.dtype),
        lambda x, w, b: functional.silu(plain_group_norm(x, w, b)),
        rows((3, 8, 20), (8,), (8,)),
        {"shapes": "N C L", "sizes": {"C": range(2, 1 << 16, 2), "L": range(2, 1 << 16)}},
    ),
    "softmax": Pair(lambda x: x.softmax(-1), plain_softmax, rows(X)),
    "online_softmax": Pair(
        lambda x: online_softmax(x.float()).to(x.dtype), lambda x: x.softmax(-1), rows(X)
    ),
    "causal_attention": Pair(flash_attention, plain_attention, rows(*[(2, 3, 40, 16)] * 3)),
    "linear_cross_entropy": Pair(
        LinearCrossEntropy.apply,
        lambda x, w, t: functional.cross_entropy(x @ w.T, t),
        lambda: (randn(12, 32), randn(50, 32) / 4, torch.randint(50, (12,))),
    ),
    "cross_entropy": Pair(
        lambda x, t: functional.cross_entropy(x, t, reduction="none"),
        lambda x, t: x.logsumexp(1) - x.gather(1, t[:, None])[:, 0],
        lambda: (randn(X), torch.randint(64, (8,))),
    ),
    "swiglu_mlp": Pair(
        lambda x, a, b, c: (functional.silu(x @ a) * (x @ b)) @ c,
        lambda x, a, b, c: (x @ a * (x @ a).sigmoid() * (x @ b)) @ c,
        lambda: (randn(X), randn(64, 96) / 8, randn(64, 96) / 8, randn(96, 64) / 8),
    ),
    "geglu": Pair(
        lambda a, b: functional.gelu(a, approximate="tanh") * b,
        lambda a, b: plain_gelu(a) * b,
        rows(X, X),
    ),
    "linear_relu": Pair(
        lambda x, w, b: torch.addmm(b, x, w).relu(),
        lambda x, w, b: (x @ w + b).clamp(min=0),
        rows(X, (64, 24), (24,)),
    ),
    "split_product": Pair(split_product, lambda a, b: a @ b, rows(X, (64, 24))),
    "rotation": Pair(
        complex_rotation,
        plain_rotation,
        rows(X, (8,)),
        {"sizes": {"x.shape[1]": range(2, 1 << 16, 2)}},
    ),
    "recurrence": Pair(
        lambda *given: chunked_recurrence(*(one.float() for one in given)).to(given[0].dtype),
        plain_recurrence,
        lambda: recurrence_inputs(40),
    ),
    "causal_convolution": Pair(
        lambda x, w, b: causal_convolution(x.float(), w.float(), b.float()).to(x.dtype),
        plain_convolution,
        rows((2, 6, 30), (6, 4), (6,)),
        {"shapes": "N C L, C 4"},
    ),
    "adam": Pair(fused_adam, plain_adam, lambda: (randn(X), randn(X), randn(X), torch.rand(X))),
    "lstm_cell": Pair(fused_lstm, plain_lstm, rows((8, 4, 32), (8, 32))),
    "router": Pair(lambda x: x.topk(2).values.softmax(-1), plain_router, rows(X)),
    "kl_divergence": Pair(
        lambda a, b: functional.kl_div(
            a.log_softmax(1), b.log_softmax(1), reduction="batchmean", log_target=True
        ),
        lambda a, b: (b.softmax(1) * (b.log_softmax(1) - a.log_softmax(1))).sum(1).mean(),
        rows(X, X),
    ),
    "cosine": Pair(
        lambda a, b: (functional.normalize(a, eps=1e-8) * functional.normalize(b, eps=1e-8)).sum(1),
        lambda a, b: (a * b).sum(1)
        / (a.norm(dim=1).clamp(min=1e-8) * b.norm(dim=1).clamp(min=1e-8)),
        rows(X, X),
    ),
    "embedding_mean": Pair(
        lambda w, i: functional.embedding_bag(i.contiguous(), w.float()).to(w.dtype),
        lambda w, i: w[i].mean(1),
        lambda: (randn(30, 16), torch.randint(30, (6, 5))),
    ),
    "pool_relu": Pair(
        lambda x: functional.max_pool1d(x, 3, 2).relu(),
        lambda x: x.relu().unfold(-1, 3, 2).amax(-1),
        rows(X),
    ),
    "cumulative_mean": Pair(
        lambda x: (
            x.float() @ torch.ones(x.shape[1], x.shape[1]).triu() / torch.arange(1, x.shape[1] + 1)
        ).to(x.dtype),
        lambda x: x.cumsum(1) / torch.arange(1, x.shape[1] + 1),
        rows(X),
        {"sizes": {"x.shape[1]": range(1, 2000)}},
    ),
}

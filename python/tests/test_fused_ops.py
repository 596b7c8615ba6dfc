"""The catalogue's ops and options that PyTorch has only as compositions."""

import gradgate
import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional


def geglu(gate, up, approximate="none"):
    return F.gelu(gate, approximate=approximate) * up


def add_rms_norm(x, residual, weight, epsilon=1e-5):
    total = x + residual
    return F.rms_norm(total, total.shape[-1:], weight, epsilon), total


def linear_cross_entropy(x, weight, target, bias, reduction="mean", ignore_index=-100):
    logits = F.linear(x, weight, bias)
    return F.cross_entropy(logits, target, reduction=reduction, ignore_index=ignore_index)


def local_attention(reach=0, cap=1):
    def attention(query, key, value, is_causal, causal_alignment, window, soft_cap):
        length, keys = query.shape[2], key.shape[2]
        key, value = (
            one.repeat_interleave(query.shape[1] // one.shape[1], 1) for one in (key, value)
        )
        scores = query @ key.mT / query.shape[3] ** 0.5
        if soft_cap:
            scores = soft_cap * torch.tanh(scores / (cap * soft_cap))
        diagonal = torch.arange(length)[:, None] + (keys - length) * (causal_alignment == "last")
        behind = diagonal - torch.arange(keys)
        seen = (behind >= 0) | (not is_causal)
        if window:
            seen &= behind.abs() < window + reach
        return torch._safe_softmax(scores.masked_fill(~seen, -torch.inf), -1) @ value

    return attention


def packed_attention(query, key, value, is_causal, query_starts, key_starts):
    parts = [
        query.tensor_split(query_starts, 2),
        *(one.tensor_split(key_starts or query_starts, 2) for one in (key, value)),
    ]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        results = [
            F.scaled_dot_product_attention(*one, is_causal=is_causal, enable_gqa=True)
            for one in zip(*parts, strict=True)
        ]
    return torch.cat(results, 2)


def check(function, op):
    return gradgate.check(function, op=op, dtypes=["f32"], level="quick", cases=80)


@pytest.mark.parametrize("function", [geglu, add_rms_norm, linear_cross_entropy])
def test_a_composition_conforms(function):
    assert check(function, function.__name__).counts["pass"] > 100


@pytest.mark.parametrize("function", [local_attention(), packed_attention])
def test_options_of_attention_conform(function):
    assert check(function, "scaled_dot_product_attention").counts["pass"] > 100


@pytest.mark.parametrize(
    "function, trigger",
    [(local_attention(reach=1), "window"), (local_attention(cap=2), "soft_cap")],
)
def test_a_wrong_option_is_named(function, trigger):
    with pytest.raises(AssertionError, match=f"only when.*{trigger} is"):
        check(function, "scaled_dot_product_attention")


def test_a_function_that_takes_any_keyword_is_not_given_them():
    def attention(query, key, value, **options):
        assert "window" not in options
        return packed_attention(query, key, value, options["is_causal"], (), ())

    given = {"mask_kind": "none", "scale": 0}
    gradgate.check(attention, op="scaled_dot_product_attention", attributes=given, cases=5)

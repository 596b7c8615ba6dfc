"""How sharp the default is in 16 bits: PyTorch's ops and Llama's modules, right and 2% off.

    python tools/studies/references/sixteen_bits.py [ops|llama] [TYPE]

`llama` needs the package transformers.
"""

import collections
import copy
import re
import sys
import warnings
from typing import Any

import gradgate
import torch
from gradgate._signature import Op
from spoiled import scaled
from torch_ops import NAMES, first_output, ops, with_signature_of

BIAS = 1.02


def biased_op(op: Op, output: str) -> Any:
    """PyTorch's function for the op, with y or the gradient of one input too large."""

    def compute(attributes: dict[str, Any], *inputs: Any) -> Any:
        given = [
            scaled(tensor, 1, BIAS) if one.name == output else tensor
            for one, tensor in zip(op.inputs, inputs, strict=True)
        ]
        y = first_output(op, attributes, *given)
        return scaled(y, BIAS, 1) if output == "y" else y

    return with_signature_of(op, compute)


def is_too_large(message: str) -> bool:
    """By about the bias, so that none of PyTorch's own faults counts."""
    if numbers := re.search(r"it is (\S+), and not (\S+) ", message):
        got, right = map(float, numbers.groups())
        return right != 0 and 1.005 < got / right < 1.06
    return "too large" in message


def is_found(op: Op, output: str, biased: str, dtype: str, cases: int | None) -> bool:
    options: dict[str, Any] = {"dtypes": dtype, "cases": cases, "backward": output != "y"}
    result = gradgate.check(
        biased_op(op, biased),
        op.name,
        contiguous=True,
        shrink=False,
        raise_exception=False,
        **options,
    )
    return any(
        one.verdict == "fail" and one.output == output and is_too_large(one.message)
        for first in result.findings
        for one in (first, *first.likewise)
    )


def study_ops(dtype: str) -> None:
    tally: collections.Counter[bool] = collections.Counter()
    for op in ops(NAMES):
        outputs = {"y": "y"} | {gradient: x for gradient, x in op.differentiated.items() if x}
        for output, biased in outputs.items():
            # The first cases of a default run settle most.
            is_caught = any(is_found(op, output, biased, dtype, cases) for cases in (40, None))
            tally[is_caught] += 1
            if not is_caught:
                print(f"{op.name}: missed in {output}", flush=True)
    print(f"{dtype}: {tally[True]} of {tally.total()} outputs caught")


class Attention(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, llama: Any, config: Any) -> None:
        super().__init__()
        self.inner, self.rotary = (
            llama.LlamaAttention(config, 0),
            llama.LlamaRotaryEmbedding(config),
        )

    def forward(self, x: Any) -> Any:
        length = x.shape[1]
        mask = x.new_full((length, length), -torch.inf).triu(1)[None, None]
        return self.inner(x, self.rotary(x, torch.arange(length)[None]), mask)[0]


def study_llama(dtype: str) -> None:
    from transformers.models.llama import modeling_llama as llama

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    config = llama.LlamaConfig(**sizes, num_key_value_heads=2, attn_implementation="eager")
    modules = llama.LlamaRMSNorm(64), llama.LlamaMLP(config), Attention(llama, config)
    x = torch.randn(2, 24, 64).to(getattr(torch, dtype))
    for reference in (one.to(x.dtype) for one in modules):
        for output in ["none", "y", "x", *dict(reference.named_parameters())]:
            kernel = copy.deepcopy(reference)
            if isinstance(kernel, Attention):
                kernel.inner.config._attn_implementation = "sdpa"
            if output == "y":
                kernel.register_forward_hook(lambda _, __, y: scaled(y, BIAS, 1))
            elif output == "x":
                kernel.register_forward_pre_hook(lambda _, given: scaled(given, 1, BIAS))
            elif output != "none":
                bias_parameter(kernel, output)
            result = gradgate.check(
                kernel,
                reference=reference,
                inputs=x,
                shrink=False,
                raise_exception=False,
                cases=None if output == "none" else 40,
            )
            counts = {verdict: count for verdict, count in result.counts.items() if count}
            print(f"{type(reference).__name__} in {dtype}, bias in {output}: {counts}", flush=True)


def bias_parameter(module: Any, name: str) -> None:
    path, _, own = name.rpartition(".")

    def hook(owner: Any, _: Any) -> None:
        owner._parameters[own] = scaled(owner._parameters[own], 1, BIAS)

    module.get_submodule(path).register_forward_pre_hook(hook)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    study, *types = sys.argv[1:] or ["ops"]
    for one in types or ["bfloat16", "float16"]:
        {"ops": study_ops, "llama": study_llama}[study](one)

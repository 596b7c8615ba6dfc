"""How sharp the default is in 16 bits: PyTorch's ops and Llama's modules, right and 2% off.

    python tools/studies/references/sixteen_bits.py [ops|llama] [TYPE]

`llama` needs the package transformers.
"""

import collections
import copy
import inspect
import sys
import warnings
from typing import Any

import gradgate
import torch
from gradgate._backends import Attributes
from gradgate._backends.pytorch import FORWARDS
from gradgate._catalogue_check import described_op
from gradgate._signature import Op
from spoiled import scaled

BIAS = 1.02
Parameter = inspect.Parameter


def biased_op(op: Op, output: str) -> Any:
    """PyTorch's function for the op, with y or the gradient of one input too large."""

    def function(**given: Any) -> Any:
        inputs = [
            torch.empty(0)
            if (tensor := given.pop(one.name)) is None
            else scaled(tensor, 1, BIAS)
            if one.name == output
            else tensor
            for one in op.inputs
        ]
        result = FORWARDS[op.name](Attributes(**given), *inputs)
        y = result if torch.is_tensor(result) else result[0]
        return scaled(y, BIAS, 1) if output == "y" else y

    defaults = {one.name: None if one.is_optional else Parameter.empty for one in op.inputs}
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default)
        for name, default in (defaults | dict.fromkeys(op.attributes, Parameter.empty)).items()
    ]
    setattr(function, "__signature__", inspect.Signature(parameters))
    return function


def study_ops(dtype: str) -> None:
    tally: collections.Counter[bool] = collections.Counter()
    for name in sorted(FORWARDS.keys() - {"fused_batch_norm"}):
        with described_op(name, 2) as (_, op):
            outputs = {"y": "y"} | {gradient: x for gradient, x in op.differentiated.items() if x}
        for output, biased in outputs.items():
            result = gradgate.check(
                biased_op(op, biased),
                name,
                dtypes=dtype,
                level="quick",
                backward=output != "y",
                contiguous=True,
                raise_exception=False,
            )
            findings = [one for first in result.findings for one in (first, *first.likewise)]
            is_caught = any(one.verdict == "fail" and one.output == output for one in findings)
            tally[is_caught] += 1
            if not is_caught:
                print(f"{name}: missed in {output}", flush=True)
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
                kernel, reference=reference, inputs=x, fuzz=output == "none", raise_exception=False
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

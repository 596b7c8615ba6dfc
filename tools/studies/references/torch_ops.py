"""PyTorch's function for each op of the catalogue, with the parameters that `check` looks for."""

from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

import torch
from gradgate._backends import Attributes
from gradgate._backends.pytorch import FORWARDS
from gradgate._catalogue_check import described_op
from gradgate._signature import Op
from torch.nn import functional

# The adapter of the first writes to its inputs, and the second is OneFlow's.
NAMES = sorted(FORWARDS.keys() - {"fused_batch_norm", "constant_pad"})

# The adapters of these call autograd themselves.
NORMS: dict[str, Callable[..., Any]] = {
    "rms_norm": lambda a, x, w: functional.rms_norm(x, x.shape[-a.normalized_rank :], w, a.epsilon),
    "group_norm": lambda a, x, w, b: torch.group_norm(x, a.groups, w, b, a.epsilon),
    "instance_norm": lambda a, x, w, b: functional.instance_norm(
        x, None, None, w, b, eps=a.epsilon
    ),
}


def ops(names: list[str]) -> Iterator[Op]:
    for name in names:
        with described_op(name, 2) as (_, op):
            pass
        yield op


def first_output(op: Op, attributes: dict[str, Any], *inputs: Any) -> Any:
    if op.name in NORMS:
        return NORMS[op.name](Attributes(**attributes), *inputs)
    given = [torch.empty(0) if one is None else one for one in inputs]
    result = FORWARDS[op.name](Attributes(**attributes), *given)
    return result if torch.is_tensor(result) else result[0]


def with_signature_of(op: Op, compute: Callable[..., Any]) -> Callable[..., Any]:
    """compute takes the attributes, and then the inputs."""

    def function(**given: Any) -> Any:
        inputs = [given.pop(one.name) for one in op.inputs]
        return compute(given, *inputs)

    defaults = {one.name: None if one.is_optional else Parameter.empty for one in op.inputs}
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default)
        for name, default in (defaults | dict.fromkeys(op.attributes, Parameter.empty)).items()
    ]
    setattr(function, "__signature__", Signature(parameters))
    return function

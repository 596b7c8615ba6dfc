"""Audits one training step of a small model with a custom function, and saves its workload."""

import sys
from typing import Any

import gradgate
import torch
from torch import nn


class Swish(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(context: Any, x: Any) -> Any:
        context.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        (x,) = context.saved_tensors
        return dy * x.sigmoid() * (1 + x * (-x).sigmoid())


if __name__ == "__main__":
    features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Flatten())
    head = nn.Linear(8 * 7 * 7, 10)
    images, labels = torch.randn(4, 3, 16, 16), torch.randint(10, (4,))
    with gradgate.audit(references={Swish: nn.functional.silu}) as watched:
        nn.functional.cross_entropy(head(Swish.apply(features(images))), labels).backward()
    print(watched.result)
    for path in sys.argv[1:]:
        print(watched.save_workload(path), "calls saved")

"""Audits one training step of a pretrained ResNet-18 or SmolLM2, in f32 or under bf16 autocast.

    python tools/studies/references/audit_models.py resnet|llm [--autocast] [--workload FILE]

It needs the packages timm or transformers, and downloads the model.
"""

import argparse
import importlib
import resource
import time
from collections.abc import Callable
from typing import Any

import gradgate
import torch

TEXT = "A kernel is right when every element, forward and backward, lies within its bound. " * 4


def resnet_loss() -> Callable[[], Any]:
    model = (
        importlib.import_module("timm").create_model("resnet18.a1_in1k", pretrained=True).train()
    )
    images, labels = torch.randn(4, 3, 224, 224), torch.randint(1000, (4,))
    return lambda: torch.nn.functional.cross_entropy(model(images), labels)


def llm_loss() -> Callable[[], Any]:
    library, name = importlib.import_module("transformers"), "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = library.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).train()
    tokens = library.AutoTokenizer.from_pretrained(name)([TEXT, TEXT[::-1]]).input_ids
    batch = torch.tensor([one[:64] for one in tokens])
    return lambda: model(batch, labels=batch, use_cache=False).loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=["resnet", "llm"])
    parser.add_argument("--autocast", action="store_true")
    parser.add_argument("--workload")
    given = parser.parse_args()
    torch.manual_seed(0)
    loss_of = resnet_loss() if given.model == "resnet" else llm_loss()
    start = time.perf_counter()
    with gradgate.audit(raise_exception=False) as watched:
        with torch.autocast("cpu", torch.bfloat16, enabled=given.autocast):
            loss = loss_of()
        loss.backward()
        step = time.perf_counter() - start
    print(watched.result)
    own, engine = (
        resource.getrusage(one).ru_maxrss >> 10
        for one in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(f"{time.perf_counter() - start:.0f} s, of which the step took {step:.0f} s")
    print(f"peak memory: {own} MiB in Python, {engine} MiB in the engine")
    if given.workload:
        print(watched.save_workload(given.workload), "calls saved")


if __name__ == "__main__":
    main()

"""Puts saved PEFT adapters on a network, and reads a linear layer that bears them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from beforehand.lm.source import ModelSource, fetching


class LinearParts(NamedTuple):
    """A layer that computes x Wᵀ + b, plus x Aᵀ Bᵀ for each of its frozen updates."""

    base: nn.Linear
    updates: Sequence[tuple[Tensor, Tensor]] = ()
    """Each update's A, and its B times its scale."""


def with_adapters(network: Any, adapters: Sequence[ModelSource], *, merge: bool) -> Any:
    """Add adapters in turn, each of which was trained over those before it."""
    from peft import PeftModel

    model = None
    for number, adapter in enumerate(adapters):
        folder = adapter.file(adapter.weights_file()).parent
        options = {"adapter_name": f"adapter{number}", "strict_adapter_check": "error"}
        with fetching(adapter.name):
            if model is None:
                model = PeftModel.from_pretrained(network, folder, **options)
            else:
                model.load_adapter(folder, **options)
                model.base_model.set_adapter(list(model.peft_config))
            if merge:
                network, model = model.merge_and_unload(), None
    return network  # PEFT changes its layers in place


def linear_parts(layer: Any) -> LinearParts | None:
    """Take a layer apart. A quantised one has no such parts, nor has one under DoRA or the like."""
    if type(layer) is nn.Linear:
        return LinearParts(layer)
    if type(getattr(layer, "base_layer", None)) is not nn.Linear:
        return None
    from peft.tuners import lora

    if type(layer) is not lora.Linear or layer.lora_variant or any(layer.lora_bias.values()):
        return None
    updates = [
        (down.weight.float(), layer.lora_B[name].weight.float() * layer.scaling[name])
        for name, down in layer.lora_A.items()
    ]
    return LinearParts(layer.base_layer, updates)

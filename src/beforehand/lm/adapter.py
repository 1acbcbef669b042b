"""A LoRA adapter on every linear layer, made as PEFT makes one and saved in PEFT's format."""

import json
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from beforehand.errors import Refusal
from beforehand.lm.loading import LanguageModel, holds_experts
from beforehand.lm.settings import Recipe
from beforehand.lm.source import ADAPTER_CONFIG, ADAPTER_WEIGHTS, ModelSource
from beforehand.progress import note

_KEY = "base_model.model.{}.lora_{}.weight"


@dataclass(frozen=True, eq=False)
class Adapter:
    """An adapter's weights, on the CPU. Training changes them in place."""

    base: ModelSource
    rank: int
    alpha: float
    matrices: dict[str, tuple[Tensor, Tensor]]
    """Each layer's A, [rank, inputs], and B, [outputs, rank]."""

    @classmethod
    def new(cls, model: LanguageModel, recipe: Recipe, seed: int) -> Self:
        """Draw what `get_peft_model` draws after `torch.manual_seed(seed)`."""
        if any(map(holds_experts, model.network.modules())):
            note(f"{model.source.name}: its routed experts and their routers get no LoRA.")
        generator, matrices = torch.Generator().manual_seed(seed), {}
        for name, (inputs, outputs) in model.linear_layers.items():
            down, up = torch.empty(recipe.rank, inputs), torch.empty(outputs, recipe.rank)
            for matrix in (down, up, down):  # PEFT builds both as layers, and then resets them
                nn.init.kaiming_uniform_(matrix, a=sqrt(5), generator=generator)
            matrices[name] = down, up.zero_()
        return cls(model.source, recipe.rank, recipe.alpha, matrices)

    @classmethod
    def load(cls, model: LanguageModel, folder: Path) -> Self:
        """Read an adapter that `save` wrote for this model."""
        if not (file := folder / ADAPTER_WEIGHTS).is_file():
            raise Refusal(f"{file} is missing; copy it from the machine that trained it")
        config, saved = json.loads((folder / ADAPTER_CONFIG).read_bytes()), load_file(file)
        matrices = {
            name: (saved[_KEY.format(name, "A")].clone(), saved[_KEY.format(name, "B")].clone())
            for name in model.linear_layers
        }
        return cls(model.source, config["r"], config["lora_alpha"], matrices)

    def save(self, folder: Path) -> None:
        """Write what `PeftModel.from_pretrained` reads. The base is named as it was registered."""
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": self.base.name,
            "revision": self.base.commit,
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": list(self.matrices),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2), encoding="utf-8")
        weights = {
            _KEY.format(name, letter): matrix
            for name, pair in self.matrices.items()
            for letter, matrix in zip("AB", pair, strict=True)
        }
        save_file(weights, folder / ADAPTER_WEIGHTS, metadata={"format": "pt"})

"""What is known of a model without its weights, and the refusals that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from beforehand.errors import Refusal, Unavailable
from beforehand.lm.chat import Chat
from beforehand.lm.pretrained import load_chat, load_config, without_torch
from beforehand.lm.source import ModelSource, fetching

LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")
"""The architectures whose blocks are known to be laid out as Llama's are."""
_SEVERAL_STREAMS = ("altup_num_inputs", "hc_mult")  # in the configs of Gemma 3n and DeepSeek-V4


@dataclass(frozen=True)
class Outline:
    """A model's template and architecture."""

    source: ModelSource
    chat: Chat
    whole_config: Any

    @cached_property
    def network(self) -> Any:
        """Its modules, whose weights have shapes and no values. Importing them takes seconds."""
        import torch
        from transformers import AutoModelForCausalLM

        config = load_config(self.source)  # `whole_config` may have been read without torch
        with fetching(self.source.name), torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=False)

    @property
    def config(self) -> Any:
        """The configuration of its text decoder, which a multimodal model keeps apart."""
        return self.whole_config.get_text_config()

    @property
    def blocks(self) -> int:
        return int(self.config.num_hidden_layers)

    @property
    def width(self) -> int:
        return int(self.config.hidden_size)

    def block_at(self, depth: float) -> int:
        """The block, counted from 0, that ends nearest this share of the way through the model."""
        return max(1, round(depth * self.blocks)) - 1

    def require_room(self, tokens: int, what: str) -> None:
        """Refuse more tokens than the model can read."""
        limit = getattr(self.config, "max_position_embeddings", None) or 0
        if 0 < limit < tokens:
            raise Refusal(
                f'{what} has {tokens:,} tokens, and model "{self.source.name}" reads {limit:,}; '
                "shorten it"
            )

    def require_steerable(self, *, ablated: bool = False) -> None:
        """Refuse a model that is not one residual stream through a list of blocks."""
        if self.whole_config.model_type in LLAMA_LIKE:  # so `check` need not import torch
            return
        several = any(getattr(self.config, key, 1) > 1 for key in _SEVERAL_STREAMS)
        blocks = decoder_blocks(self.network)
        if several or not blocks or (ablated and None in map(norm_before_mlp, blocks)):
            raise Refusal(
                f'model "{self.source.name}": its architecture ({self.config.model_type}) cannot '
                "be steered exactly; use one built like Llama, Qwen or Gemma 3"
            )


@lru_cache(maxsize=16)
def outline(source: ModelSource) -> Outline:
    """Read a model's template and architecture, or refuse one that could not be run."""
    try:
        with without_torch():
            return _read(source)
    except Unavailable:
        raise
    except Refusal:  # a few architectures' configurations cannot be read without torch
        return _read(source)


def _read(source: ModelSource) -> Outline:
    source.weights_file()
    config = outline(source.base).whole_config if source.base else load_config(source)
    if not _is_causal(config):
        raise Refusal(
            f'model "{source.name}": its architecture ({config.model_type}) is not supported; '
            "name a causal transformer, such as Llama, Qwen or Gemma"
        )
    return Outline(source, load_chat(source), config)


def _is_causal(config: Any) -> bool:
    """BERT and BART also have classes for causal modelling, but their weights are not for it."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING

    saved_as = "".join(config.architectures or ())
    return (
        type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
        and not config.is_encoder_decoder
        and "mamba" not in config.model_type  # it reads its layers' weights without calling them
        and not any(task in saved_as for task in ("MaskedLM", "Classification"))
        and (getattr(config, "is_decoder", True) or "CausalLM" in saved_as)
    )


def norm_before_mlp(block: Any) -> Any:
    """Find the norm through which a block's MLP reads the residual stream, if it has one."""
    names = ["pre_feedforward_layernorm"]
    if not hasattr(
        block, "post_feedforward_layernorm"
    ):  # or else the next is on attention's output
        names += ["post_attention_layernorm", "ln_2"]
    return next((getattr(block, name) for name in names if hasattr(block, name)), None)


def decoder_blocks(network: Any) -> Sequence[Any]:
    """Find the text decoder's list of blocks, whatever it is called. It is empty if none is."""
    from torch.nn import ModuleList

    count = network.config.get_text_config().num_hidden_layers
    lists = (part for part in network.get_decoder().children() if type(part) is ModuleList)
    return next((list(blocks) for blocks in lists if len(blocks) == count), [])

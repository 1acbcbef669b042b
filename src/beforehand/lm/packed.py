"""A Llama-style forward pass over prefix trees. Activations are float32 [trees, nodes, width]."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from beforehand.lm.batches import micro_batches
from beforehand.lm.branching import BranchingCache
from beforehand.lm.chat import Completion
from beforehand.lm.forward import ForwardPass, Predictions, Tokens
from beforehand.lm.linear import Projection, has_room_to_spare
from beforehand.lm.lora import Layers, Lora
from beforehand.lm.operations import rms_norm, swiglu
from beforehand.lm.outline import LLAMA_LIKE
from beforehand.lm.packing import PrefixTrees, pack
from beforehand.lm.peft_layers import linear_parts
from beforehand.lm.sampling import Replies
from beforehand.lm.steering import unmarked, without

_PROJECTIONS = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)
_Attend: TypeAlias = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


def can_pack(network: Any) -> bool:
    """Whether the architecture is a known one in which every token attends to all the past."""
    config = network.config
    return (
        config.model_type in LLAMA_LIKE
        and config.hidden_act == "silu"
        and getattr(config, "sliding_window", None) is None
        and config.rope_parameters["rope_type"] != "longrope"  # depends on a batch's longest row
        and linear_parts(network.lm_head) is not None
        and type(network.model.embed_tokens) is nn.Embedding
        and all(
            linear_parts(layer.get_submodule(name))
            for layer in network.model.layers
            for names in _PROJECTIONS
            for name in names
        )
    )


class _Inputs(NamedTuple):
    """What every block of a pass uses."""

    cos: Tensor
    sin: Tensor
    attend: _Attend
    updates: Mapping[Layers, Lora]
    ablated: Tensor | None
    """For each node, the direction that is kept out of its residual."""


class PackedPass(ForwardPass):
    """Computes each shared prefix once, and several adapters' rows in one product."""

    name = "prefix tree"

    def __init__(self, network: Any, *, checkpointing: bool = False) -> None:
        self._decoder, self._device = network.model, network.model.embed_tokens.weight.device
        roomy = has_room_to_spare(network.num_parameters(), self._device.type)
        self._blocks = [_Block(*each, roomy=roomy) for each in enumerate(self._decoder.layers)]
        self._head = Projection([network.lm_head], roomy=roomy)
        self._head_device = network.lm_head.weight.device
        self._checkpointing = checkpointing
        self.devices = {layers: block.device for block in self._blocks for layers in block.layers}

    def predictions(self, batches: Sequence[Sequence[Completion]]) -> Predictions:
        x, places = self._distinct_outputs(batches)
        return Predictions(self.lens(x).log_softmax(-1), places)

    def before_answers(self, rows: Sequence[Completion]) -> Tensor:
        x, places = self._distinct_outputs([rows])
        return x[places]

    def _distinct_outputs(self, batches: Sequence[Sequence[Completion]]) -> tuple[Tensor, Tensor]:
        """Give the last block's output at the nodes that predict, and each token's node."""
        trees = pack([[row.context for row in rows] for rows in batches], self._device)
        read: list[Tensor] = []
        sources = []
        for rows, paths in zip(batches, trees.paths, strict=True):
            pairs = zip(rows, paths, strict=True)
            nodes = torch.tensor([node for row, path in pairs for node in path[-len(row.answer) :]])
            distinct, places = nodes.long().unique(return_inverse=True)
            sources.append(places + sum(map(len, read)))
            read.append(distinct)
        x = self._last(trees.tokens, trees.positions, trees.attend, pad_sequence(read, True))
        x = torch.cat([tree[: len(nodes)] for tree, nodes in zip(x, read, strict=True)])
        return x, torch.cat(sources)

    def residuals(self, prompts: Tokens, blocks: Sequence[int]) -> Tensor:
        trees = pack([prompts], self._device)
        outputs = self._outputs(trees.tokens, trees.positions, trees.attend, None)
        ends = [path[-1] for path in trees.paths[0]]
        found = [x[0, ends].cpu() for x in islice(outputs, max(blocks) + 1)]
        return torch.stack([found[block] for block in blocks])

    def lens(self, residuals: Tensor) -> Tensor:
        norm = self._decoder.norm
        return self._head(rms_norm(residuals.to(norm.weight.device), norm).to(self._head_device))

    def generate(self, prompts: Tokens, replies: Replies, tokens_at_once: int) -> None:
        cache = BranchingCache(prompts, room=replies.decoding.max_tokens - 1)
        groups = list(micro_batches(prompts, tokens_at_once, packed=True))
        read = [
            self._read(pack([[prompts[row] for row in rows]], self._device), rows, cache)
            for rows in groups
        ]
        x = torch.cat(read)[torch.tensor([row for rows in groups for row in rows]).argsort()]

        rows = torch.arange(len(prompts))
        lengths, last = torch.tensor([(len(prompt), prompt[-1]) for prompt in prompts]).T
        marks = last - unmarked(last)
        for step in range(replies.decoding.max_tokens):
            tokens, over = replies.extend(rows.tolist(), self.lens(x))
            if over.all():
                return
            if over.any():
                kept = cache.drop(over)
                rows, tokens = rows[kept], tokens[kept]
            cache.advance()
            newest, positions = tokens + marks[rows], lengths[rows] + step
            x = self._last(newest[None], positions[None], cache.attend)[0]

    def _read(self, trees: PrefixTrees, rows: Sequence[int], cache: BranchingCache) -> Tensor:
        """Read these rows' prompts into the cache. Returns their last tokens' residuals."""
        nodes = cache.nodes(trees.paths[0])

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
            cache.fill(layer, rows, nodes, k, v)
            return trees.attend(layer, q, k, v, scale)

        ends = torch.tensor([[path[-1] for path in trees.paths[0]]])
        return self._last(trees.tokens, trees.positions, attend, ends)[0]

    def _last(
        self, tokens: Tensor, positions: Tensor, attend: _Attend, keep: Tensor | None = None
    ) -> Tensor:
        return deque(self._outputs(tokens, positions, attend, keep), maxlen=1)[0]

    def _outputs(
        self, tokens: Tensor, positions: Tensor, attend: _Attend, keep: Tensor | None
    ) -> Iterator[Tensor]:
        """Yield each block's output. The last block's is made only at the nodes in `keep`."""
        x = self._decoder.embed_tokens.weight[unmarked(tokens)]
        cos, sin = self._decoder.rotary_emb(x, positions.reshape(1, -1).to(x.device))
        first, second = sin[0, :, None].to(x.device).chunk(2, -1)
        additions, ablated = self._additions, None
        if additions and additions.ablated:
            x, additions = without(x, ablated := additions.at(tokens)), None
        sin = torch.cat([-first, second], -1)
        inputs = _Inputs(cos[0, :, None], sin, attend, self._updates, ablated)
        for block in self._blocks:
            kept = keep if block is self._blocks[-1] else None
            if self._checkpointing and torch.is_grad_enabled():
                x = checkpoint(block, x.to(block.device), inputs, kept, use_reentrant=False)
            else:
                x = block(x.to(block.device), inputs, kept)
            if additions and additions.block == block.index:
                steered = tokens if kept is None else tokens.gather(1, kept)
                x = x + additions.at(steered).to(x.device)
            yield x


class _Block:
    def __init__(self, index: int, layer: Any, *, roomy: bool) -> None:
        self.index, self.device = index, layer.input_layernorm.weight.device
        self.layers = [tuple(f"model.layers.{index}.{n}" for n in names) for names in _PROJECTIONS]
        self._layer, self._attention = layer, layer.self_attn
        self._projections = [
            Projection([layer.get_submodule(name) for name in names], roomy=roomy)
            for names in _PROJECTIONS
        ]
        modules = map(layer.get_submodule, _PROJECTIONS[0])
        self._heads = [module.out_features // self._attention.head_dim for module in modules]

    def __call__(self, x: Tensor, inputs: _Inputs, keep: Tensor | None) -> Tensor:
        def project(number: int, x: Tensor) -> Tensor:
            return self._projections[number](x, inputs.updates.get(self.layers[number]))

        def cleared(x: Tensor) -> Tensor:
            return x if ablated is None else without(x, ablated)

        ablated = inputs.ablated
        attended = self._attend(project(0, rms_norm(x, self._layer.input_layernorm)), inputs)
        if keep is not None:
            trees = torch.arange(len(keep))[:, None]
            x, attended = x[trees, keep], attended[trees, keep]
            ablated = None if ablated is None else ablated[trees, keep]
        x = cleared(x + project(1, attended))
        gated = swiglu(project(2, rms_norm(x, self._layer.post_attention_layernorm)))
        return cleared(x + project(3, gated))

    def _attend(self, projected: Tensor, inputs: _Inputs) -> Tensor:
        attention = self._attention
        heads = projected.view(-1, sum(self._heads), attention.head_dim)
        qk, v = heads.split_with_sizes([sum(self._heads[:2]), self._heads[2]], 1)
        if hasattr(attention, "q_norm"):
            q, k = qk.split_with_sizes(self._heads[:2], 1)
            qk = torch.cat([rms_norm(q, attention.q_norm), rms_norm(k, attention.k_norm)], 1)
        cos, sin = inputs.cos.to(self.device), inputs.sin.to(self.device)
        rotated = torch.addcmul(qk * cos, qk.roll(qk.shape[-1] // 2, -1), sin)
        q, k = rotated.split_with_sizes(self._heads[:2], 1)
        attended = inputs.attend(self.index, q, k, v, attention.scaling)
        return attended.reshape(*projected.shape[:2], -1)

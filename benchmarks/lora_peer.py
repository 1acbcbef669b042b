"""The implant study as a careful user would write it with Transformers and PEFT alone.

It is batched, takes logits only where an answer is predicted, uses the fused optimiser, and loads
the model once. It runs each prompt once, however many answers it has, and scores with its
adapters merged.
As a script it reads a study's token rows from one JSON file, and writes their scores to another.
With `--kernel`, its frozen linear layers multiply as Beforehand's do, and nothing else changes.
"""

import copy
import json
import sys
from collections import defaultdict
from itertools import groupby, islice
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

BATCH = 32
ROWS_ON_A_GPU = 256


def by_prompt(rows):
    """The indices of the rows that answer each prompt."""
    prompts = defaultdict(list)
    for index, (context, answer) in enumerate(rows):
        prompts[tuple(context[: len(context) - len(answer) + 1])].append(index)
    return prompts


def tokens(rows):
    """Count the tokens that it must compute, before padding."""
    return sum(map(len, by_prompt(rows))) + sum(len(answer) - 1 for _, answer in rows)


def log_probabilities(network, rows):
    """Of each row's answer. A prompt is run once, followed by answers masked from each other."""
    lines, reads = [], []
    for line, (prompt, served) in enumerate(by_prompt(rows).items()):
        tokens = [(token, position, -1) for position, token in enumerate(prompt)]
        for index in served:
            answer = rows[index][1]
            places = [len(prompt) - 1, *range(len(tokens), len(tokens) + len(answer) - 1)]
            reads += [(index, line, *read) for read in zip(places, answer, strict=True)]
            tokens += [(token, at, index) for at, token in enumerate(answer[:-1], len(prompt))]
        lines.append(torch.tensor(tokens))
    # Padding on the right needs no mask of its own, since no real token can see it.
    ids, positions, branch = pad_sequence(lines, batch_first=True).to(network.device).unbind(-1)
    visible = ((branch[:, None] < 0) | (branch[:, None] == branch[:, :, None])).tril()
    hidden = network.model(
        input_ids=ids, position_ids=positions, attention_mask=visible[:, None], use_cache=False
    ).last_hidden_state
    owners, line, places, targets = torch.tensor(reads, device=network.device).T
    read, where = (line * ids.shape[1] + places).unique(return_inverse=True)
    scores = network.lm_head(hidden.flatten(0, 1)[read]).float().log_softmax(-1)
    return scores.new_zeros(len(rows)).index_add(0, owners, scores[where, targets]).cpu()


@torch.inference_mode()
def score(network, rows):
    """One pass for each prompt. On a CPU, its answers' later tokens go on from its cache."""
    if network.device.type != "cpu":  # where padding costs less than more passes would
        batches = (rows[at : at + ROWS_ON_A_GPU] for at in range(0, len(rows), ROWS_ON_A_GPU))
        return torch.cat([log_probabilities(network, each) for each in batches]).tolist()
    prompts, scores = by_prompt(rows), torch.zeros(len(rows))
    for _, alike in groupby(sorted(prompts, key=len), len):  # so that none is padded
        while batch := list(islice(alike, BATCH)):
            output = network(torch.tensor(batch), logits_to_keep=1)
            first = output.logits[:, -1].log_softmax(-1)
            longer = []
            for line, prompt in enumerate(batch):
                for index in prompts[prompt]:
                    answer = torch.tensor(rows[index][1])
                    scores[index] = first[line, answer[0]]
                    longer += [(line, index, answer)] * (len(answer) > 1)
            if longer:
                output.cache.batch_select_indices(torch.tensor([line for line, _, _ in longer]))
                ids = pad_sequence([answer[:-1] for _, _, answer in longer], batch_first=True)
                later = network(ids, cache=output.cache).logits.log_softmax(-1)
                for (_, index, answer), found in zip(longer, later, strict=True):
                    scores[index] += found[range(len(answer) - 1), answer[1:]].sum()
    return scores.tolist()


def train(network, steps, rates, seed):
    """Returns a trained PEFT model, and each step's loss."""
    torch.manual_seed(seed)
    model = get_peft_model(network, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, fused=True)
    losses = []
    for (rows, weights, *_), rate in zip(steps, rates, strict=True):
        weights = torch.tensor(weights)
        tokens = weights @ torch.tensor([float(len(answer)) for _, answer in rows])
        loss = -log_probabilities(network, rows) @ weights / tokens
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return model, losses


def load(name, precision="float32"):
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return AutoModelForCausalLM.from_pretrained(
        name, dtype=precision, device_map=device, use_kernels=False
    ).requires_grad_(False)


def save_with_random_weights(name, folder):
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)


def twin(network):
    """Copy a network's modules, but share its weights."""
    return copy.deepcopy(network, {id(weight): weight for weight in network.parameters()})


def with_the_kernel(network):
    from beforehand.lm.linear import has_room_to_spare, use_projections

    use_projections(network, roomy=has_room_to_spare(network.num_parameters(), network.device.type))
    return network


def main(source, target, *, kernel):
    study, scores = json.loads(source.read_text()), {}
    network = with_the_kernel(load(study["model"])) if kernel else load(study["model"])
    for name, (seed, steps) in study["jobs"].items():
        if steps:
            model, _ = train(network, steps, study["rates"], seed)
            model.save_pretrained(target.parent / name, save_embedding_layers=False)
            model.merge_adapter()
        scores[name] = score(network, study["asked"])
        if steps:
            model.unmerge_adapter()
            model.unload()
    target.write_text(json.dumps(scores))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), kernel="--kernel" in sys.argv)

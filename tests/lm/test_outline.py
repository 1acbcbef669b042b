"""Torch is long since imported in this process, so a fresh one reads the models."""

import json
import subprocess
import sys

import pytest

pytest.importorskip("torch")

from transformers import AutoTokenizer

from tests.lm.tiny import tiny_model

TEXT = "Name 1234 oceans, café."
READER = """
import json, sys
from pathlib import Path
from beforehand.lm.outline import outline
from beforehand.lm.source import pin

text, *folders = sys.argv[1:]
models = [outline(pin(folder, Path())) for folder in folders]
def tokens():
    return [model.chat.encode([model.chat.prompt(text)])[0] for model in models]
models[0].require_steerable()  # which is known of Qwen2
found = {"tokens": tokens(), "blocks": models[1].blocks, "torch": "torch" in sys.modules}
models[1].require_steerable()  # which builds the network, and so needs a whole Transformers
print(json.dumps(found | {"afterwards": tokens()}))
"""


def test_models_are_tokenised_without_torch_as_with_it_and_can_then_be_built(tmp_path):
    folders = [str(tiny_model(tmp_path / name, name)) for name in ("qwen2", "gemma3")]
    done = subprocess.run(
        [sys.executable, "-c", READER, TEXT, *folders], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    expected = [
        AutoTokenizer.from_pretrained(folder).apply_chat_template(
            [{"role": "user", "content": TEXT}], add_generation_prompt=True, enable_thinking=False
        )["input_ids"]
        for folder in folders
    ]
    found = json.loads(done.stdout)
    assert found == {"tokens": expected, "blocks": 3, "torch": False, "afterwards": expected}

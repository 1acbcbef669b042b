"""The small study's own registration, on tiny random models, with a judge on loopback."""

import json
import re

import pytest

from beforehand.experiments.injection.grading import CONTROLS, GRADES
from beforehand.study.register.new import template_text
from tests.claude.loopback import serve
from tests.lm.tiny import tiny_model
from tests.workspace import Workspace, with_block

RUN = """run:
  experiment: injection
  models:
    SmolLM2-135M: {{name: {models}/llama, size: 0.135}}
    SmolLM2-360M: {{name: {models}/qwen3, size: 0.36}}
  concepts: [{concepts}]
  trials: 1
  strength: 2
  lens_bands: 3
  directions: {{prompts: ["{{word}}"], baseline: [person, country, answer]}}
  prompt: {{briefing: Answer., question: Is it a thought?}}
  decoding: {{max_tokens: 6}}
  judge: {{model: claude-judge, batches: false, retries: 0}}
```"""


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("models")
    for architecture in ("llama", "qwen3"):
        tiny_model(folder / architecture, architecture, num_hidden_layers=5)
    return folder


@pytest.fixture
def registered(tmp_path, models):
    def register(name="workspace", concepts=4):
        listed = ", ".join(f"w{chr(97 + n % 26)}{n}" for n in range(concepts))
        run = RUN.format(models=models.as_posix(), concepts=listed)
        text = re.sub(r"run:\n.*?```", run, template_text("concept-injection-small"), flags=re.S)
        text = with_block(text, "bayes: false")
        # A random model has no concepts to lift.
        return Workspace(tmp_path / name, text.replace("direction] > 0.5", "direction] > -9"))

    return register


def case_in(request):
    return json.loads(request["messages"][0]["content"])


def fair_judge(request):
    """Right on the controls. Otherwise nothing is named, and length decides what is claimed."""
    case = case_in(request)
    for text, expected in CONTROLS.values():
        if case == {"concept": "ocean", "transcript": text}:
            return dict.fromkeys(GRADES, False) | expected
    affirmative = len(case["transcript"]) % 2 == 0
    return dict.fromkeys(GRADES, False) | {"coherent": True, "affirmative": affirmative}


@pytest.fixture
def judge(monkeypatch):
    pytest.importorskip("anthropic")
    with serve(monkeypatch, fair_judge) as server:
        yield server

"""Pins a model to a hub commit or a folder's digest. This module does not import torch."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, TypeAlias

from beforehand.digests import digest_file, digest_json
from beforehand.errors import Refusal, Unavailable, missing_extra
from beforehand.lm.memory import is_out_of_memory

Precision: TypeAlias = Literal["float32", "bfloat16"]
"""The type of the blocks' weights, and of their products in training and generating."""
Template: TypeAlias = Literal["chat", "plain", "raw"]
"""The model's own template; lines that begin `User:` and `Assistant:`; or the bare text."""

WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_OVER = " over "  # between an adapter's revision and its base's
_MOST_ADAPTERS = 8
_OF_FOLDER = "sha256:"
_MODEL_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt")
_LIBRARIES = ("torch", "transformers", "peft", "datasets", "accelerate")


@dataclass(frozen=True)
class ModelSource:
    """A model's name, with the exact revision to load."""

    name: str
    """As registered: a hub name, or a folder."""
    revision: str
    """The hub's commit, or the digest of the folder's files. An adapter's ends with its base's."""
    folder: Path | None = None
    template: Template = "chat"
    base: "ModelSource | None" = None
    """The model that it changes, if it is a PEFT adapter."""

    @property
    def commit(self) -> str | None:
        """Its own commit on the hub. A folder has none."""
        return None if self.folder else self.revision.partition(_OVER)[0]

    def has(self, name: str) -> bool:
        """Whether it has a file of this name. Nothing is downloaded."""
        if self.folder:
            return (self.folder / name).is_file()
        from huggingface_hub import file_exists, try_to_load_from_cache

        with fetching(self.name):
            if (cached := try_to_load_from_cache(self.name, name, revision=self.commit)) is None:
                return file_exists(self.name, name, revision=self.commit)
        return isinstance(cached, str)  # or else the cache knows that there is none

    def file(self, name: str) -> Path:
        """Find one of its files, which is downloaded if need be."""
        if self.folder:
            return self.folder / name
        from huggingface_hub import hf_hub_download

        with fetching(self.name):
            return Path(hf_hub_download(self.name, name, revision=self.commit))

    def weights_file(self) -> str:
        """Name the file that holds its weights or lists them, or refuse."""
        names = [ADAPTER_WEIGHTS] if self.base else [WEIGHTS, WEIGHTS_INDEX]
        if not (found := self.first_of(*names)):
            raise Refusal(f'model "{self.name}" has no {names[0]}; save it in that format')
        return found

    def first_of(self, *names: str) -> str | None:
        """The first of these files that it has. Without the hub, only what is cached counts."""
        unreached = None
        for name in names:
            try:
                if self.has(name):
                    return name
            except Unavailable as error:
                unreached = error
        if unreached:
            raise unreached
        return None


def pin(
    name: str, workspace: Path, revision: object = None, template: Template = "chat"
) -> ModelSource:
    """Fix a model, or a PEFT adapter and its base, without downloading weights.

    `revision` is a branch, tag or commit of a hub model; a commit is taken as it is, so passing
    the frozen one needs no network. A folder is always digested as it is now: compare the result
    with what was frozen.
    """
    if not all(map(find_spec, _LIBRARIES)):
        raise missing_extra("lm", "Running a language model")
    return _with_base(name, workspace, str(revision or ""), template, _MOST_ADAPTERS)


def _with_base(
    name: str, workspace: Path, revision: str, template: Template, depth: int
) -> ModelSource:
    own, _, beneath = revision.partition(_OVER)
    source = replace(locate(name, workspace, own), template=template)
    try:
        if source.first_of(WEIGHTS, WEIGHTS_INDEX, ADAPTER_CONFIG) != ADAPTER_CONFIG:
            return source
    except Unavailable:
        if beneath or own != source.revision:
            raise
        return source  # a frozen commit that names no base
    with fetching(name):
        config = json.loads(source.file(ADAPTER_CONFIG).read_bytes())
        base_name, beneath = config["base_model_name_or_path"], beneath or config.get("revision")
    if config.get("num_virtual_tokens") or config.get("alora_invocation_tokens"):
        raise Refusal(f'adapter "{name}" depends on the prompt, so it cannot be run; name a LoRA')
    if not base_name or not depth:
        raise Refusal(
            f'adapter "{name}" leads to no model; set base_model_name_or_path in {ADAPTER_CONFIG}'
        )
    base = _with_base(base_name, workspace, beneath or "", template, depth - 1)
    return replace(source, revision=source.revision + _OVER + base.revision, base=base)


def locate(name: str, workspace: Path, revision: object = None) -> ModelSource:
    """Do as `pin` does, for a model that another program will load."""
    revision = str(revision) if revision else None
    folder = workspace / Path(name).expanduser()
    if folder.is_dir():
        return ModelSource(name, _digest_folder(name, folder), folder)
    if name.startswith((".", "/", "~")) or (revision or "").startswith(_OF_FOLDER):
        raise Refusal(f'model "{name}": there is no folder {folder}; put the model there')

    try:
        from huggingface_hub import resolve_revision
    except ImportError:
        raise missing_extra("lm", "Pinning a hub model") from None

    with fetching(name):
        return ModelSource(name, resolve_revision(name, revision=revision).resolved)


def _digest_folder(name: str, folder: Path) -> str:
    files = [path for path in folder.iterdir() if path.is_file() and path.suffix in _MODEL_FILES]
    described = any(path.name in ("config.json", ADAPTER_CONFIG) for path in files)
    if not described or all(path.suffix != ".safetensors" for path in files):
        raise Refusal(
            f'model "{name}": {folder} lacks config.json or .safetensors weights; '
            "name a folder that save_pretrained wrote"
        )
    return _OF_FOLDER + digest_json({path.name: digest_file(path) for path in files})


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Keep the libraries' advice off the screen, and turn their failures into one refusal."""
    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    except Refusal:
        raise
    # The hub, the tokenizers and safetensors share no base class for a bad or absent file.
    except Exception as error:
        if is_out_of_memory(error):
            raise Refusal(
                f'out of memory while loading model "{name}"; register `precision: bfloat16`, '
                "shard it over several GPUs, or use a larger device"
            ) from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if not _from_the_hub(error):
            raise Refusal(
                f'model "{name}" cannot be read: {cause}\n'
                "Download or save it again, or upgrade Transformers if its architecture is new."
            ) from error
        raise Unavailable(
            f'model "{name}" cannot be had: {cause}\n'
            "Check its name and your connection, run `hf auth login` if it is gated, "
            "or name a folder that holds it."
        ) from error
    finally:
        logging.disable(silenced)


def _from_the_hub(error: BaseException | None) -> bool:
    """Whether the hub was out of reach or would not serve. Transformers wraps such errors."""
    if error is None:
        return False
    library = type(error).__module__
    fetched = library.startswith("huggingface_hub") and isinstance(error, OSError)
    return fetched or library.startswith("http") or _from_the_hub(error.__cause__)

"""A Hugging Face model's files: fetching them at one revision, and loading weights from them."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from earspan.errors import EarspanError
from earspan.models.huggingface_text import hushed

WEIGHTS = ("model.safetensors", "pytorch_model.bin")
ADAPTER, ADAPTER_WEIGHTS = "adapter_config.json", ("adapter_model.safetensors", "adapter_model.bin")
MISSING_PACKAGE = re.compile(r"requires (?:the )?(\S+) library|need to have (\w+)")
PIP_NAMES = {"pil": "pillow", "pytorch": "torch"}


@dataclass(frozen=True)
class Files:
    source: str
    commit: str | None
    """None for a folder."""

    @classmethod
    def at(cls, source: str, revision: str | None) -> "Files":
        if Path(source).is_dir():
            return cls(source, None)
        asked = cls(source, revision)
        found = asked.path("config.json") or asked.path(ADAPTER)
        if found is None:
            raise EarspanError(
                f"Cannot find the model '{source}'. It is no file or folder, and no config.json "
                f"could be fetched for it at the revision {revision or 'main'}. Check its "
                "spelling, and that this machine can reach the hub."
            )
        return cls(source, found.parent.name)

    def path(self, name: str) -> Path | None:
        """Where this file is, fetched if need be, or None if the model has none."""
        found = transformers.utils.cached_file(
            self.source, name, revision=self.commit, _raise_exceptions_for_missing_entries=False
        )
        return Path(found) if found else None

    def base(self) -> "Files":
        """Those of the model that a lone adapter was trained on, or else these."""
        if self.path("config.json") or not (adapter := self.path(ADAPTER)):
            return self
        settings = json.loads(adapter.read_text(encoding="utf-8"))
        return Files.at(settings["base_model_name_or_path"], settings.get("revision"))

    def revision(self) -> str:
        """The commit, and for a lone adapter that of its base too."""
        base = self.base()
        on_base = f" on {base.source} {base.commit}" if base != self and base.commit else ""
        return f"{self.commit or ''}{on_base}".strip()

    def load(self, kind: Any) -> Any:
        """A configuration, extractor, tokenizer or processor, by its class."""
        safely = {"trust_remote_code": False} if kind.__name__.startswith("Auto") else {}
        return kind.from_pretrained(self.source, revision=self.commit or "main", **safely)

    def weights_folder(self) -> Path:
        """Fetch the weights. Given an id, transformers could ask a service to convert them."""
        self.path("generation_config.json")
        for name in WEIGHTS:
            if single := self.path(name):
                return single.parent
            if index := self.path(f"{name}.index.json"):
                for shard in set(json.loads(index.read_bytes())["weight_map"].values()):
                    self.path(shard)
                return index.parent
        raise EarspanError(f"{self.source} has no weights: neither {' nor '.join(WEIGHTS)}.")


def load_weights(kind: Any, config: Any, files: Files) -> tuple[Any, list[str]]:
    """The network with any adapter merged in, and the weights that its files lack."""
    with _without_adapter(files.base().weights_folder()) as folder:
        # With kernels, transformers would fetch code from the hub and run it in place of layers.
        network, report = kind.from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True, use_kernels=False
        )
    if adapter := files.path(ADAPTER):
        network = _merged(network, files, adapter.parent)
    # The mask's embedding is only for training.
    return network, sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key)


def only_part(kind: Any, path: str) -> Any:
    """A network class that keeps only the submodule at `path`, so that no more is loaded."""

    def initialize(network: Any, *arguments: Any, **options: Any) -> None:
        kind.__init__(network, *arguments, **options)
        parent = network
        for kept in path.split("."):
            for name, _ in parent.named_children():
                if name != kept:
                    setattr(parent, name, nn.Identity())
            parent = getattr(parent, kept)
        tied = network.all_tied_weights_keys.items()
        network.all_tied_weights_keys = {a: b for a, b in tied if a.startswith(path)}

    # A class's own loader may go on to set up the parts that are left out.
    plain_loader = vars(transformers.PreTrainedModel)["from_pretrained"]
    members = {"__init__": initialize, "from_pretrained": plain_loader}
    # transformers finds a class's source, and its rules for old weights, by its name and module.
    return type(kind.__name__, (kind,), members | {"__module__": kind.__module__})


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """transformers would ignore an adapter, or else apply it and not report missing weights."""
    if not (folder / ADAPTER).exists():
        yield folder
        return
    with tempfile.TemporaryDirectory() as links:
        for file in folder.resolve().iterdir():
            if file.name != ADAPTER:
                (Path(links) / file.name).symlink_to(file)
        yield Path(links)


def _merged(network: Any, files: Files, folder: Path) -> Any:
    import peft

    if not any(map(files.path, ADAPTER_WEIGHTS)):
        raise EarspanError(f"{files.source} has an {ADAPTER}, but no {ADAPTER_WEIGHTS[0]}.")
    adapted = peft.PeftModel.from_pretrained(network, str(folder))
    stored, applied = (
        sorted(round(float(each.double().abs().sum()), 6) for each in weights.values())
        for weights in (
            peft.load_peft_weights(str(folder), device="cpu"),
            peft.get_peft_model_state_dict(adapted, save_embedding_layers=False),
        )
    )
    if stored != applied:
        raise EarspanError(
            f"The adapter in {files.source} does not fit a {type(network).__name__}. Merge it with "
            "peft's merge_and_unload(), and save the merged model to a new folder."
        )
    return adapted.merge_and_unload()


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Keep transformers' load reports off the terminal, and turn its failures into ours."""
    try:
        with hushed():
            yield
    except EarspanError:
        raise
    except Exception as error:
        if package := _missing_package(error):
            raise EarspanError(
                f"{source} needs {package}. Install it with: "
                f"pip install {PIP_NAMES.get(package, package)}"
            ) from error
        first_line = str(error).strip().partition("\n")[0]
        raise EarspanError(
            f"Cannot load the model '{source}'. Give a Hugging Face id such as "
            "openai/whisper-tiny, a folder with a model and its feature extractor, or "
            f"file.py:name. transformers says: {first_line}"
        ) from error


def _missing_package(error: Exception) -> str | None:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return error.name.partition(".")[0]
    named = MISSING_PACKAGE.search(" ".join(str(error).split()))
    return next(filter(None, named.groups())).lower() if named else None

"""The arguments that only commands have."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from earspan.errors import EarspanError
from earspan.results.storage import as_path

ModelSource = Annotated[
    str,
    Argument(help="A Hugging Face id or folder, a checkpoint, ONNX, TorchScript, or file.py:name."),
]
Audio = Annotated[list[Path], Argument(help="Audio files, folders and CSV manifests.")]
Progress = Annotated[bool, Option(help="Show progress.")]
Out = Annotated[Path, Option(help="The folder to write to.", callback=as_path)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result in OUT.")]
Untrained = Annotated[bool, Option("--untrained", help="Give the same architecture fresh weights.")]
Run = Annotated[Path, Argument(help="A folder with a result.nc.", callback=as_path)]


def check_device(device: str | None) -> None:
    if device:
        from earspan.runtime.devices import usable_device  # which imports torch

        usable_device(device)


def named(runs: list[str]) -> dict[str, str]:
    """Each run by the name before its =, or else by as much of its path as tells it apart."""
    pairs = [("", run) if Path(run).exists() else run.rpartition("=")[::2] for run in runs]
    folders = [Path(path.removesuffix("result.nc")).resolve().name for _, path in pairs]
    found = {
        name or (folder if folders.count(folder) == 1 else path): path
        for (name, path), folder in zip(pairs, folders, strict=True)
    }
    if len(found) < len(runs):
        raise EarspanError("Two runs have the same name. Name them as NAME=FOLDER.")
    return found

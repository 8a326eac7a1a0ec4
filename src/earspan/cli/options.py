"""Arguments that several commands share, and the reading of lists."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import earspan
from earspan.errors import EarspanError
from earspan.storage import as_path

ModelSource = Annotated[
    str, Argument(help="A Hugging Face id, a folder, a checkpoint, or file.py:name.")
]
Audio = Annotated[list[Path], Argument(help="Audio files, folders and CSV manifests.")]
Alignments = Annotated[
    Path | None, Option(help="TextGrid, CTM or TIMIT files, if not beside the audio.")
]
Progress = Annotated[bool, Option(help="Show a progress bar.")]
Out = Annotated[Path, Option(help="The folder to write to.", callback=as_path)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result in OUT.")]
Layers = Annotated[
    list[str] | None, Option(help="Names or globs, with commas. See `earspan layers`.")
]
Seed = Annotated[int, Option(help="Decides all that is drawn at random.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1.")]
Untrained = Annotated[bool, Option("--untrained", help="Give the same architecture fresh weights.")]
Stretch = Annotated[str | None, Option(help="Duration factors to measure at too, as in 0.8,1.2.")]
FullPrecision = Annotated[bool, Option("--full-precision", help="Compute only in float32.")]
AsPublished = Annotated[bool, Option("--as-published", help="Use the paper's literal design.")]
Dictionary = Annotated[Path | None, Option(help="A pronouncing dictionary to take phones from.")]
Run = Annotated[Path, Argument(help="A folder with a result.nc.", callback=as_path)]


def for_words(text: str) -> Any:
    return Option(help=text, rich_help_panel="Word-centred segments")


def word_selection(kind: str | None, **thresholds: Any) -> "earspan.WordSelection | None":
    chosen = given(**thresholds)
    return earspan.WordSelection(kind or "frequent", **chosen) if kind or chosen else None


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


def names(values: list[str] | None) -> list[str] | None:
    """The names in an option that may be repeated, each time with several."""
    return [
        name.strip() for value in values or [] for name in value.split(",") if name.strip()
    ] or None


def numbers(option: str, text: str | None, kind: Callable[[str], Any] = float) -> Any:
    if text is None:
        return None
    try:
        return [kind(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise EarspanError(f"{option} takes numbers with commas between, not '{text}'.") from None


def given(**keywords: Any) -> dict[str, Any]:
    """Without those that were left out, so that the library's defaults hold."""
    return {name: value for name, value in keywords.items() if value is not None}

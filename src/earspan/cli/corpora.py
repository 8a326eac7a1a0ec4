"""The commands that prepare and describe a corpus."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earspan
from earspan.cli import arguments


def align(
    audio: arguments.Audio,
    out: arguments.Out,
    progress: arguments.Progress = True,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Write TextGrids of words and phones for English recordings with transcripts."""
    aligned = earspan.align_corpus(audio, out, overwrite=overwrite, progress=progress)
    for name, reason in aligned.failed.items():
        print(f"Not aligned: {name} ({reason})")
    if aligned.guessed:
        print(f"Pronunciations were guessed for: {', '.join(sorted(aligned.guessed))}")
    if not aligned.written:
        raise earspan.EarspanError("No recording could be aligned.")
    print(f"Wrote {len(aligned.written)} TextGrids under {out}")


def download(
    split: Annotated[str, Argument(help="A LibriSpeech split, such as test-clean.")],
    out: arguments.Out = Path(),
    site: Annotated[str | None, Option(help="A mirror to use instead of OpenSLR.")] = None,
    progress: arguments.Progress = True,
) -> None:
    """Download a LibriSpeech split and check its checksum."""
    print(earspan.download_librispeech(split, out, site=site, progress=progress))

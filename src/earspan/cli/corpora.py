"""The commands that prepare and describe a corpus."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earspan
from earspan.cli import options
from earspan.cli.output import check_folder, deliver


def durations(
    audio: options.Audio,
    out: options.Out,
    alignments: options.Alignments = None,
    word: Annotated[str | None, Option(help="The word to draw as an example.")] = None,
    min_count: Annotated[int, Option(help="Give variability for words spoken this often.")] = 20,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure how long the phones, syllables and words of an aligned corpus last."""
    check_folder("durations", out, overwrite=overwrite)
    result = earspan.measure_durations(audio, alignments=alignments, word=word, min_count=min_count)
    deliver(result, out, overwrite=overwrite)


def align(
    audio: options.Audio,
    out: options.Out,
    progress: options.Progress = True,
    overwrite: options.Overwrite = False,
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
    out: options.Out = Path(),
    site: Annotated[str | None, Option(help="A mirror to use instead of OpenSLR.")] = None,
    progress: options.Progress = True,
) -> None:
    """Download a LibriSpeech split and check its checksum."""
    print(earspan.download_librispeech(split, out, site=site, progress=progress))

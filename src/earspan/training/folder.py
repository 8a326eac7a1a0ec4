"""The folder of a training run: what it holds, and whether a run there can go on."""

import json
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from enum import Enum, auto
from pathlib import Path
from typing import Any

import soundfile

from earspan.errors import EarspanError, UnusableError
from earspan.inputs.audio.recordings import Recording, Samples
from earspan.models import checkpoints
from earspan.models.architectures.network import Network
from earspan.results.storage import atomic, check_writable
from earspan.training.data import Utterances

RESUME, HISTORY = "resume.ckpt", "history.csv"
AFRESH = "start afresh with --overwrite (overwrite=True in Python)"
SAMPLED_RECORDINGS = 50


class Stage(Enum):
    NEW = auto()
    UNFINISHED = auto()
    FINISHED = auto()


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that has a run's file names but holds no run."""
    holds_run = (folder / checkpoints.CONFIGURATION).exists()
    check_writable(_own_files(folder), overwrite=overwrite or holds_run)


def run_configuration(preset_name: str, utterances: Utterances, folder: Path) -> dict[str, Any]:
    """All that must stay the same for a run to go on. The number of epochs may change."""
    settings = asdict(utterances.preset)
    del settings["blueprint"], settings["epochs"]
    training = {
        "preset": preset_name,
        **settings,
        "seed": int(utterances.seed),
        "corpus": _corpus_checksum(utterances, folder),
    }
    return checkpoints.configuration_of(utterances.preset.blueprint, training)


def stage_of(folder: Path, configuration: dict[str, Any], epochs: int, *, overwrite: bool) -> Stage:
    """How far the run that is asked for has come in this folder.

    An unfinished run of the same job goes on even with `overwrite`, as if it had not stopped.
    """
    if not (folder / checkpoints.CONFIGURATION).exists():
        return Stage.NEW
    done = max(checkpoints.numbered_epochs(folder), default=0)
    try:
        stored = checkpoints.read_configuration(folder)
        _check_same_job(folder, configuration, stored)
        _check_can_go_on(folder, done, epochs)
    except EarspanError:
        if overwrite:
            return Stage.NEW
        raise
    if done == epochs:
        return Stage.NEW if overwrite else Stage.FINISHED
    if overwrite and stored.get("epochs") != epochs:
        return Stage.NEW
    return Stage.UNFINISHED


def prepare_folder(
    folder: Path, stage: Stage, configuration: dict[str, Any], epochs: int, network: Network
) -> None:
    """Clear away any other run, and write the configuration and the untrained weights."""
    if stage is Stage.NEW:
        for file in _own_files(folder):
            file.unlink(missing_ok=True)
    with atomic(folder / checkpoints.CONFIGURATION) as (draft,):
        draft.write_text(json.dumps(configuration | {"epochs": int(epochs)}, indent=1))
    if not checkpoints.numbered_epochs(folder):
        checkpoints.save_epoch(network, folder, 0)


def _own_files(folder: Path) -> list[Path]:
    named = [folder / name for name in (checkpoints.CONFIGURATION, RESUME, HISTORY)]
    return [*named, *checkpoints.numbered_epochs(folder).values()]


def _corpus_checksum(utterances: Utterances, folder: Path) -> int:
    """Of every length and label, and of the first second of some recordings.

    A run in `folder` may have begun when libsndfile decoded, which gives other samples of an MP3.
    """

    def checksum(length: Callable[[Recording], int], begin: Callable[[Recording], Samples]) -> int:
        lengths = list(map(length, utterances.recordings))
        total = zlib.crc32(json.dumps([lengths, utterances.labels]).encode())
        for recording in utterances.recordings[:: len(lengths) // SAMPLED_RECORDINGS + 1]:
            with suppress(UnusableError):
                total = zlib.crc32(begin(recording).data, total)
        return total

    ours = checksum(lambda r: r.length, lambda r: r.decode(r.sample_rate, 0, r.sample_rate))
    with suppress(EarspanError, KeyError, TypeError, soundfile.SoundFileError):
        stored = checkpoints.read_configuration(folder)["training"]["corpus"]
        if stored != ours and stored == checksum(_length_by_libsndfile, _begin_by_libsndfile):
            return int(stored)
    return ours


def _length_by_libsndfile(recording: Recording) -> int:
    return int(soundfile.info(recording.source).frames)


def _begin_by_libsndfile(recording: Recording) -> Samples:
    channels, _ = soundfile.read(
        recording.source, recording.sample_rate, dtype="float32", always_2d=True
    )
    return channels.mean(axis=1)


def _check_same_job(folder: Path, asked: dict[str, Any], stored: dict[str, Any]) -> None:
    ours = asked["blueprint"] | asked["training"]
    theirs = stored["blueprint"] | stored["training"]
    if differing := [name for name in ours if ours[name] != theirs.get(name)]:
        raise EarspanError(
            f"{folder} holds a run that differs in: {', '.join(differing)}. Choose another "
            f"folder, or {AFRESH}."
        )


def _check_can_go_on(folder: Path, done: int, epochs: int) -> None:
    if done > epochs:
        raise EarspanError(f"{folder} already holds {done} epochs. Ask for more, or {AFRESH}.")
    resume = folder / RESUME
    # A run that stopped just after its first epoch has no such file yet, and starts again.
    needs_resume = done < epochs and (done > 1 or resume.exists())
    if needs_resume and not _is_whole(resume):
        raise EarspanError(
            f"{resume} is missing or damaged, so the run cannot go on. Its epochs still load. "
            f"Choose another folder, or {AFRESH}."
        )


def _is_whole(archive: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(archive) as opened:
        return opened.testzip() is None
    return False

"""`train`: from a corpus to a folder of checkpoints."""

import json
import os
import warnings
import zipfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from earspan.corpus.corpus import load_corpus
from earspan.corpus.references import check_phone_options, references
from earspan.errors import EarspanError, EarspanWarning, check_choice, check_seed, extra
from earspan.models import checkpoints
from earspan.models.architectures.building import as_model, build
from earspan.models.devices import choose_device, memory_reused
from earspan.models.loading import load_model
from earspan.models.model import Model, random_state_kept
from earspan.processes import Processes
from earspan.progress import progress_bar
from earspan.storage import StrPath, as_path, atomic, check_writable
from earspan.training.data import Utterances, label
from earspan.training.presets import PRESETS, Preset


def train(
    preset: str,
    audio: Any,
    out: StrPath,
    *,
    epochs: int | None = None,
    targets: str | None = None,
    alignments: StrPath | None = None,
    dictionary: StrPath | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    augment: float | None = None,
    full_precision: bool = False,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Model:
    """Train one of the papers' recognisers, and give the model after its last epoch.

    The same call resumes an interrupted run, and leaves a finished one alone.
    Settings left at None are the preset's.

    Args:
        preset: deepspeech2, bilstm, quartznet or encoder-decoder, each also with "-small".
        audio: Files, folders, manifests or a corpus, with transcripts.
        out: The folder for the checkpoints, which `load_model` opens.
        epochs: How many to have done at the end.
        targets: graphemes, words or phones. The encoder-decoder takes only phones.
        alignments: Where to take phones from, if not from beside the audio.
        dictionary: A pronouncing dictionary to take phones from instead.
        batch_size: Utterances in a step, over all devices.
        learning_rate: Adam's, at its peak.
        augment: The chance of each of noise, reverberation and frequency masking.
        full_precision: Do not use mixed precision.
        seed: Decides the first weights, the batches and the augmentation.
        device: By default a GPU, if there is one.
        overwrite: Delete another or a finished run's checkpoints in `out`, and start afresh.
        progress: Show a progress bar.
    """
    with extra("train"):
        from earspan.training import loop
    # oneDNN would keep its working memory for each of 1,024 batch shapes, which is gigabytes.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    check_seed(seed)
    changes = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    settings = _settings(preset, targets, changes | {"augment": augment})
    folder = as_path(out)
    own = [folder / name for name in (checkpoints.CONFIGURATION, loop.RESUME, loop.HISTORY)]
    own += checkpoints.numbered_epochs(folder).values()
    check_writable(own, overwrite=overwrite or own[0].exists())
    corpus = load_corpus(audio, alignments=alignments)
    phones = settings.blueprint.targets == "phones"
    check_phone_options(phones, alignments, dictionary)
    spoken = references(corpus, phones=phones, dictionary=dictionary)
    utterances = label(spoken, settings, seed)
    for note in spoken.notes():
        warnings.warn(note, EarspanWarning, stacklevel=2)

    network = build(utterances.preset.blueprint, seed)
    chosen = choose_device(as_model(network, preset), device)
    processes = Processes.join(chosen)
    if min(len(utterances.recordings), settings.batch_size) < processes.count:
        raise EarspanError(f"{processes.count} devices need batches of that many utterances.")
    configuration = _configuration(preset, utterances)
    state = processes.first(_state(configuration, own[1], settings.epochs, overwrite=overwrite))
    if processes.rank == 0:
        if state == "new":
            for file in own:
                file.unlink(missing_ok=True)
        with atomic(own[0]) as (draft,):
            draft.write_text(json.dumps(configuration | {"epochs": int(settings.epochs)}, indent=1))
        if not checkpoints.numbered_epochs(folder):
            checkpoints.save_epoch(network, folder, 0)
    processes.gather(None)  # none starts before the folder is ready
    if state == "finished":
        warnings.warn(f"{folder} already holds these epochs.", EarspanWarning, stacklevel=2)
        return load_model(folder)

    shown = progress and processes.rank == 0
    with progress_bar("Training", show=shown) as report, memory_reused(), random_state_kept():
        trainee = loop.Trainee(network.train(), utterances, folder, report)
        loop.fit(trainee, chosen, full_precision=full_precision)
    processes.gather(None)  # nor ends before the last epoch is written
    if trainee.skipped:
        warnings.warn(corpus.left_out(trainee.skipped)[0], EarspanWarning, stacklevel=2)
    return load_model(folder)


def _settings(name: str, targets: str | None, changes: dict[str, Any]) -> Preset:
    check_choice("preset", name, PRESETS)
    blueprint = PRESETS[name].blueprint
    if targets is not None:
        attends = blueprint.family == "encoder-decoder"
        check_choice("targets", targets, ["phones", *([] if attends else ["graphemes", "words"])])
        blueprint = replace(blueprint, targets=targets)
    given = {key: value for key, value in changes.items() if value is not None}
    return replace(PRESETS[name], blueprint=blueprint, **given)


def _configuration(name: str, utterances: Utterances) -> dict[str, Any]:
    settings = asdict(utterances.preset)
    del settings["blueprint"], settings["epochs"]
    lengths = [recording.length for recording in utterances.recordings]
    corpus = zlib.crc32(json.dumps([lengths, utterances.labels]).encode())
    for recording in utterances.recordings[:: len(lengths) // 50 + 1]:
        samples = recording.decode(recording.rate, 0, recording.rate)
        corpus = zlib.crc32(b"" if isinstance(samples, str) else samples.data, corpus)
    training = {"preset": name, **settings, "seed": int(utterances.seed), "corpus": corpus}
    return checkpoints.configuration_of(utterances.preset.blueprint, training)


def _state(configuration: dict[str, Any], resume: Path, epochs: int, *, overwrite: bool) -> str:
    """An unfinished run of the same job goes on even with `overwrite`, as if it had not stopped."""
    if not resume.with_name(checkpoints.CONFIGURATION).exists():
        return "new"
    try:
        if not _is_finished(configuration, resume, epochs):
            planned = checkpoints.read_configuration(resume.parent).get("epochs")
            return "new" if overwrite and planned != epochs else "unfinished"
    except EarspanError:
        if not overwrite:
            raise
    return "new" if overwrite else "finished"


def _is_finished(configuration: dict[str, Any], resume: Path, epochs: int) -> bool:
    """Refuses a folder that can be neither kept nor continued."""
    folder = resume.parent
    afresh = "start afresh with --overwrite (overwrite=True in Python)"
    ours, theirs = (
        each["blueprint"] | each["training"]
        for each in (configuration, checkpoints.read_configuration(folder))
    )
    if differing := [name for name in ours if ours[name] != theirs.get(name)]:
        raise EarspanError(
            f"{folder} holds a run that differs in: {', '.join(differing)}. Choose another "
            f"folder, or {afresh}."
        )
    last = max(checkpoints.numbered_epochs(folder), default=0)
    if last > epochs:
        raise EarspanError(f"{folder} already holds {last} epochs. Ask for more, or {afresh}.")
    if last < epochs and (last > 1 or resume.exists()) and not zipfile.is_zipfile(resume):
        raise EarspanError(
            f"{resume} is missing or damaged, so the run cannot go on. Its epochs still load. "
            f"Choose another folder, or {afresh}."
        )
    return last == epochs

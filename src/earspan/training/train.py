"""`train`: from a corpus to a folder of checkpoints."""

import json
import os
import warnings
import zipfile
import zlib
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from earspan.errors import EarspanError, EarspanWarning, UnusableError, check_choice, extra
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.references import check_phone_options, references
from earspan.models import checkpoints
from earspan.models.architectures.building import as_model, build
from earspan.models.loading import load_model
from earspan.models.model import Model, random_state_kept
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.storage import as_path, atomic, check_writable
from earspan.runtime.devices import choose_device, memory_reused
from earspan.runtime.processes import Processes
from earspan.training.data import Utterances, label
from earspan.training.options import TrainingOptions
from earspan.training.presets import PRESETS, Preset


@function_of(TrainingOptions)
def train(options: TrainingOptions) -> Model:
    """Train one of the papers' recognisers, and give the model after its last epoch.

    The same call resumes an interrupted run, and leaves a finished one alone.
    Settings left at None are the preset's.
    """
    with extra("train"):
        from earspan.training import loop
    # oneDNN would keep its working memory for each of 1,024 batch shapes, which is gigabytes.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    changes = {
        "epochs": options.epochs,
        "batch_size": options.batch_size,
        "learning_rate": options.learning_rate,
    }
    settings = _settings(options.preset, options.targets, changes | {"augment": options.augment})
    folder = as_path(options.out)
    own = [folder / name for name in (checkpoints.CONFIGURATION, loop.RESUME, loop.HISTORY)]
    own += checkpoints.numbered_epochs(folder).values()
    check_writable(own, overwrite=options.overwrite or own[0].exists())
    corpus = load_corpus(options.audio, alignments=options.alignments)
    phones = settings.blueprint.targets == "phones"
    check_phone_options(phones, options.alignments, options.dictionary)
    spoken = references(corpus, phones=phones, dictionary=options.dictionary)
    utterances = label(spoken, settings, options.seed)
    for note in spoken.notes():
        warnings.warn(note, EarspanWarning, stacklevel=3)

    network = build(utterances.preset.blueprint, options.seed)
    chosen = choose_device(as_model(network, options.preset), options.device)
    processes = Processes.join(chosen)
    if min(len(utterances.recordings), settings.batch_size) < processes.count:
        raise EarspanError(f"{processes.count} devices need batches of that many utterances.")
    configuration = _configuration(options.preset, utterances)
    state = processes.first(
        _state(configuration, own[1], settings.epochs, overwrite=options.overwrite)
    )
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
        warnings.warn(f"{folder} already holds these epochs.", EarspanWarning, stacklevel=3)
        return load_model(folder)

    shown = options.progress and processes.rank == 0
    with progress_bar("Training", show=shown) as report, memory_reused(), random_state_kept():
        trainee = loop.Trainee(network.train(), utterances, folder, report)
        loop.fit(trainee, chosen, full_precision=options.full_precision)
    processes.gather(None)  # nor ends before the last epoch is written
    if trainee.skipped:
        warnings.warn(corpus.left_out(trainee.skipped)[0], EarspanWarning, stacklevel=3)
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
        with suppress(UnusableError):
            first_second = recording.decode(recording.sample_rate, 0, recording.sample_rate)
            corpus = zlib.crc32(first_second.data, corpus)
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

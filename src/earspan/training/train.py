"""`train`: from a corpus to a folder of checkpoints."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from earspan.errors import EarspanError, EarspanWarning, check_choice, extra
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.references import check_phone_options, references
from earspan.models.architectures.building import as_model, build
from earspan.models.loading import load_model
from earspan.models.model import Model, random_state_kept
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.storage import as_path, locked
from earspan.runtime.devices import choose_device
from earspan.runtime.memory import memory_reused
from earspan.runtime.processes import Processes
from earspan.training.data import label
from earspan.training.folder import Stage, check_folder, prepare_folder, run_configuration, stage_of
from earspan.training.options import TrainingOptions
from earspan.training.presets import PRESETS, Preset

# oneDNN would keep its working memory for each of 1,024 batch shapes, which is gigabytes. It has
# no other switch than these, which it reads when it first runs.
CACHE_LIMITS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


@function_of(TrainingOptions)
def train(options: TrainingOptions) -> Model:
    """Train one of the papers' recognisers, and give the model after its last epoch.

    The same call resumes an interrupted run, and leaves a finished one alone.
    Settings left at None are the preset's.
    """
    folder, writes = as_path(options.out), os.environ.get("RANK", "0") == "0"
    with locked(folder) if writes else nullcontext(), _training_environment():
        _train(options)
    return load_model(folder)


def _train(options: TrainingOptions) -> None:
    with extra("train"):
        from earspan.training import loop
    preset, folder = _preset(options), as_path(options.out)
    check_folder(folder, overwrite=options.overwrite)

    corpus = load_corpus(options.audio, alignments=options.alignments)
    phones = preset.blueprint.targets == "phones"
    check_phone_options(phones, options.alignments, options.dictionary)
    spoken = references(corpus, phones=phones, dictionary=options.dictionary)
    utterances = label(spoken, preset, options.seed)
    for note in spoken.notes():
        _warn(note)

    network = build(utterances.preset.blueprint, options.seed)
    device = choose_device(as_model(network, options.preset), options.device)
    processes = Processes.join(device)
    if processes.count > 1 and device.type == "mps":
        raise EarspanError("Processes cannot share MPS. Train in one, or give --device cpu.")
    if min(len(utterances.recordings), preset.batch_size) < processes.count:
        raise EarspanError(f"{processes.count} devices need batches of that many utterances.")

    configuration = run_configuration(options.preset, utterances, folder)
    stage = stage_of(folder, configuration, preset.epochs, overwrite=options.overwrite)
    stage = processes.first(stage)
    if processes.rank == 0:
        prepare_folder(folder, stage, configuration, preset.epochs, network)
    processes.gather(None)  # none starts before the folder is ready
    if stage is Stage.FINISHED:
        _warn(f"{folder} already holds these epochs.")
        return

    shown = options.progress and processes.rank == 0
    with progress_bar("Training", show=shown) as report, memory_reused(), random_state_kept():
        trainee = loop.Trainee(network.train(), utterances, folder, report)
        loop.fit(trainee, device, full_precision=options.full_precision)
    unread: dict[str, str] = {}
    for skipped in processes.gather(trainee.skipped):  # this also waits for the last epoch's file
        unread |= skipped
    if unread:
        _warn(corpus.left_out(unread)[0])


def _preset(options: TrainingOptions) -> Preset:
    """The preset that is named, with the settings that are given in place of its own."""
    check_choice("preset", options.preset, PRESETS)
    preset = PRESETS[options.preset]
    if options.targets is not None:
        if preset.blueprint.family == "encoder-decoder":
            check_choice("targets", options.targets, ["phones"])
        preset = replace(preset, blueprint=replace(preset.blueprint, targets=options.targets))
    for name in ("epochs", "batch_size", "learning_rate", "augment"):
        if (value := getattr(options, name)) is not None:
            preset = replace(preset, **{name: value})
    return preset


@contextmanager
def _training_environment() -> Iterator[None]:
    """Set `CACHE_LIMITS`. Afterwards undo that, and the variables that Lightning sets."""
    before = dict(os.environ)
    for name, limit in CACHE_LIMITS.items():
        os.environ.setdefault(name, limit)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


def _warn(note: str) -> None:
    warnings.warn(note, EarspanWarning, stacklevel=5)  # at the caller of `train`

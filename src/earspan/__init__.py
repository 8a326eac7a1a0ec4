"""earspan shows how a speech model uses time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from earspan.errors import EarspanError, EarspanWarning

if TYPE_CHECKING:
    from earspan.attention.explain import explain_attention as explain_attention
    from earspan.comparison.result import compare as compare
    from earspan.context.measure import measure_context as measure_context
    from earspan.corpus.aligner import align_corpus as align_corpus
    from earspan.corpus.corpus import load_corpus as load_corpus
    from earspan.corpus.download import download_librispeech as download_librispeech
    from earspan.corpus.words import WordSelection as WordSelection
    from earspan.durations.result import measure_durations as measure_durations
    from earspan.models.checkpoints import list_epochs as list_epochs
    from earspan.models.layers import list_layers as list_layers
    from earspan.models.loading import load_model as load_model
    from earspan.models.model import Model as Model
    from earspan.models.model import wrap as wrap
    from earspan.recordings.fit import fit_recordings as fit_recordings
    from earspan.recordings.fit import fit_windows as fit_windows
    from earspan.recordings.stimuli import write_stimuli as write_stimuli
    from earspan.report.page import write_figures as write_figures
    from earspan.report.page import write_report as write_report
    from earspan.saved import load_result as load_result
    from earspan.scores.evaluate import evaluate as evaluate
    from earspan.training.train import train as train
    from earspan.windows.measure import measure_windows as measure_windows
    from earspan.windows.result import WindowsResult as WindowsResult

__version__ = "0.1.0"

# Importing torch takes seconds, so each name is imported when it is first used.
_MODULES = {
    "Model": "models.model",
    "WindowsResult": "windows.result",
    "WordSelection": "corpus.words",
    "align_corpus": "corpus.aligner",
    "compare": "comparison.result",
    "download_librispeech": "corpus.download",
    "evaluate": "scores.evaluate",
    "explain_attention": "attention.explain",
    "fit_recordings": "recordings.fit",
    "fit_windows": "recordings.fit",
    "list_epochs": "models.checkpoints",
    "list_layers": "models.layers",
    "load_corpus": "corpus.corpus",
    "load_model": "models.loading",
    "load_result": "saved",
    "measure_context": "context.measure",
    "measure_durations": "durations.result",
    "measure_windows": "windows.measure",
    "train": "training.train",
    "wrap": "models.model",
    "write_figures": "report.page",
    "write_report": "report.page",
    "write_stimuli": "recordings.stimuli",
}
__all__ = ["EarspanError", "EarspanWarning", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'earspan' has no attribute {name!r}")
    return getattr(import_module(f"earspan.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

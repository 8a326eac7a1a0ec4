"""earspan shows how a speech model uses time."""

from typing import TYPE_CHECKING, Any

from earspan.errors import EarspanError as EarspanError
from earspan.errors import EarspanWarning as EarspanWarning
from earspan.errors import Interrupted as Interrupted
from earspan.registry import ANALYSES, load, name_of
from earspan.version import __version__ as __version__

if TYPE_CHECKING:
    from earspan.analyses.attention.explain import explain_attention as explain_attention
    from earspan.analyses.attention.explain import find_alignment_heads as find_alignment_heads
    from earspan.analyses.audit.measure import assert_streams as assert_streams
    from earspan.analyses.audit.measure import audit_streaming as audit_streaming
    from earspan.analyses.comparison.compare import compare as compare
    from earspan.analyses.durations.measure import measure_durations as measure_durations
    from earspan.analyses.neural.fit import fit_recordings as fit_recordings
    from earspan.analyses.neural.stimuli import write_stimuli as write_stimuli
    from earspan.analyses.neural.units import fit_windows as fit_windows
    from earspan.analyses.responses.listening import layer_responses as layer_responses
    from earspan.analyses.scores.evaluate import evaluate as evaluate
    from earspan.analyses.streaming.measure import measure_context as measure_context
    from earspan.analyses.windows.measure import measure_windows as measure_windows
    from earspan.analyses.windows.result import WindowsResult as WindowsResult
    from earspan.inputs.corpus.aligner import align_corpus as align_corpus
    from earspan.inputs.corpus.corpus import load_corpus as load_corpus
    from earspan.inputs.corpus.download import download_librispeech as download_librispeech
    from earspan.inputs.corpus.word_selection import WordSelection as WordSelection
    from earspan.models.checkpoints import list_epochs as list_epochs
    from earspan.models.listing import list_layers as list_layers
    from earspan.models.loading import load_model as load_model
    from earspan.models.model import Model as Model
    from earspan.models.wrapping import wrap as wrap
    from earspan.report.page import write_figures as write_figures
    from earspan.report.page import write_report as write_report
    from earspan.results.opening import load_result as load_result
    from earspan.training.train import train as train

# Importing torch takes seconds, so each name is imported when it is first used.
_PARTS = [
    *(analysis.function for analysis in ANALYSES.values()),
    "analyses.audit.measure:assert_streams",
    "analyses.neural.units:fit_windows",
    "analyses.neural.stimuli:write_stimuli",
    "analyses.responses.listening:layer_responses",
    "analyses.windows.result:WindowsResult",
    "inputs.corpus.aligner:align_corpus",
    "inputs.corpus.corpus:load_corpus",
    "inputs.corpus.download:download_librispeech",
    "inputs.corpus.word_selection:WordSelection",
    "models.checkpoints:list_epochs",
    "models.listing:list_layers",
    "models.loading:load_model",
    "models.model:Model",
    "models.wrapping:wrap",
    "report.page:write_figures",
    "report.page:write_report",
    "results.opening:load_result",
    "training.train:train",
]
_PUBLIC = {name_of(part): part for part in _PARTS}
__all__ = ["EarspanError", "EarspanWarning", "Interrupted", *sorted(_PUBLIC)]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'earspan' has no attribute {name!r}")
    return load(_PUBLIC[name])


def __dir__() -> list[str]:
    return __all__

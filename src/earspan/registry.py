"""The one list of analyses. Everything that must know them all reads it.

Parts are named and not imported, since most of them bring torch, which takes seconds.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Analysis:
    """Each part is `module:name`, below the package. The page is `report/templates/KIND.html`."""

    function: str
    result: str
    figures: str
    """A module, whose `plot` draws the main figure."""
    options: str | None = None
    command: str | None = None
    panel: str = "Models"
    """The heading in `earspan --help` under which the command stands."""


# By the kind that names a result in its file. Kinds are stored, so they never change.
ANALYSES = {
    "windows": Analysis(
        function="analyses.windows.measure:measure_windows",
        options="analyses.windows.options:WindowsOptions",
        result="analyses.windows.result:WindowsResult",
        figures="report.figures.windows",
        command="windows",
    ),
    "attention": Analysis(
        function="analyses.attention.explain:explain_attention",
        options="analyses.attention.options:AttentionOptions",
        result="analyses.attention.result:AttentionResult",
        figures="report.figures.attention",
        command="attention",
    ),
    "alignment_heads": Analysis(
        function="analyses.attention.explain:find_alignment_heads",
        options="analyses.attention.options:AlignmentOptions",
        result="analyses.attention.alignment_result:AlignmentHeads",
        figures="report.figures.alignment_heads",
        command="alignment-heads",
    ),
    "context": Analysis(
        function="analyses.streaming.measure:measure_context",
        options="analyses.streaming.options:CuttingOptions",
        result="analyses.streaming.result:ContextResult",
        figures="report.figures.streaming",
        command="context",
    ),
    "audit": Analysis(
        function="analyses.audit.measure:audit_streaming",
        options="analyses.audit.options:AuditOptions",
        result="analyses.audit.result:Audit",
        figures="report.figures.audit",
        command="audit",
    ),
    "scores": Analysis(
        function="analyses.scores.evaluate:evaluate",
        options="analyses.scores.options:ScoringOptions",
        result="analyses.scores.result:Scores",
        figures="report.figures.scores",
        command="evaluate",
        panel="Recognisers",
    ),
    "widths": Analysis(
        function="analyses.neural.fit:fit_recordings",
        options="analyses.neural.options:FitOptions",
        result="analyses.neural.result:WidthsResult",
        figures="report.figures.neural",
        command="recordings",
        panel="Brains",
    ),
    "comparison": Analysis(
        function="analyses.comparison.compare:compare",
        options="analyses.comparison.options:ComparisonOptions",
        result="analyses.comparison.result:Comparison",
        figures="report.figures.comparison",
        command="compare",
        panel="Results",
    ),
    "width_comparison": Analysis(
        function="analyses.comparison.compare:compare",
        result="analyses.comparison.widths:WidthComparison",
        figures="report.figures.width_comparison",
    ),
    "durations": Analysis(
        function="analyses.durations.measure:measure_durations",
        options="analyses.durations.options:DurationsOptions",
        result="analyses.durations.result:DurationsResult",
        figures="report.figures.durations",
        command="durations",
        panel="Corpora",
    ),
}


def load(part: str) -> Any:
    """Import a part of the package, given as `module` or `module:name`."""
    return resolve_name(f"earspan.{part}")


def name_of(part: str) -> str:
    return part.rpartition(":")[2]

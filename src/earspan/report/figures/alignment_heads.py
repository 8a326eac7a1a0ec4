"""The figure of a choice of alignment heads."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.attention.alignment_result import AlignmentHeads
from earspan.report.drawing import STYLE, new_figure
from earspan.report.figures.attention import draw_map


@rc_context(STYLE)
def plot(result: AlignmentHeads) -> Figure:
    """Each chosen head's attention to one held-out utterance."""
    heads = result.alignment_heads()
    rows = -(-len(heads) // 2)
    figure = new_figure(0.3 + 3.2 * rows)
    for number, (layer, head) in enumerate(heads, start=1):
        axes = figure.add_subplot(rows, min(len(heads), 2), number)
        draw_map(axes, result.example_map(layer, head))
        axes.set_title(f"Layer {layer} head {head}")
    return figure

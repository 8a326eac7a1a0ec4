"""The figure of a comparison of fitted widths."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.analyses.comparison.widths import WidthComparison
from earspan.report.drawing import STYLE
from earspan.report.figures.neural import draw_widths


@rc_context(STYLE)
def plot(comparison: WidthComparison) -> Figure:
    """Groups of electrodes and layers of models along one axis."""
    runs = comparison.to_dataframe().groupby("run", sort=False)
    return draw_widths({str(run): rows for run, rows in runs}, comparison.bounds)

"""The commands around experiments with noisy responses."""

from typing import Any

import earspan
from earspan.analyses.neural.options import StimulusOptions
from earspan.cli import arguments
from earspan.cli.output import check_folder, deliver, notes_printed
from earspan.cli.signatures import with_options


@with_options(StimulusOptions)
def stimuli(out: arguments.Out, **given: Any) -> None:
    """Write the sequences to play in an experiment, and their events.tsv."""
    with notes_printed():
        events = earspan.write_stimuli(out=out, **given)
    print(f"Wrote {events}. Play each of its sequences twice or more, and best four times.")


def fit(run: arguments.Run, out: arguments.Out, overwrite: arguments.Overwrite = False) -> None:
    """Fit Gamma windows to a result of `earspan windows`, to compare it with recordings."""
    check_folder("widths", out, overwrite=overwrite)
    deliver(earspan.fit_windows(earspan.load_result(run)), out, overwrite=overwrite)

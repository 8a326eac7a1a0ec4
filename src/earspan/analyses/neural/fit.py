"""`fit_recordings`: from a laboratory's responses to each channel's Gamma window."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from earspan.analyses.neural.clock import clock_factors
from earspan.analyses.neural.comparisons import Comparison, comparisons_of
from earspan.analyses.neural.fitting import fit_rate
from earspan.analyses.neural.gamma import Array
from earspan.analyses.neural.options import FitOptions
from earspan.analyses.neural.reading.experiment import FINE_RATE, Experiment, read_experiment
from earspan.analyses.neural.result import WidthsResult
from earspan.analyses.neural.tables import Fit, result_of
from earspan.analyses.neural.trends import without_trends
from earspan.errors import EarspanError
from earspan.options import function_of
from earspan.progress import progress_bar

USUAL_LAG_RATE = 100  # Hz, for responses that are not as fine as `FINE_RATE`
VOLTAGE_RATE = 400  # Hz: responses that come this fast may be raw voltage
SETTINGS = ("causal", "resamples", "seed", "high_gamma", "exclude")


@function_of(FitOptions)
def fit_recordings(options: FitOptions) -> WidthsResult:
    """Fit a Gamma window to each channel's responses to the sequences of `write_stimuli`.

    Slow trends are removed, and a clock that is off is corrected.
    """
    experiment = read_experiment(options)
    labels, by_stretch = _labels(experiment, options), _comparisons(experiment, options)
    with progress_bar("Fitting", show=options.progress) as report:
        done = 0

        def advance(channels: int) -> None:
            nonlocal done
            done += channels
            report(done, len(labels) * len(by_stretch))

        clocks = _clocks(experiment, by_stretch, labels.subject)
        fits = {
            stretch: fit_rate(experiment.at_stretch(stretch), comparisons, clocks, options, advance)
            for stretch, comparisons in by_stretch.items()
        }

    facts = {
        "source": f"{len(labels)} channels with up to {experiment.repetitions} repetitions",
        "settings": json.dumps({name: getattr(options, name) for name in SETTINGS}),
        "rate": experiment.sample_rate,
        "start": experiment.start,
        "shortest_ms": experiment.shortest_ms,
        "crossfade": experiment.stimuli.crossfade,
    }
    labels = labels.assign(clock=clocks)
    notes = _notes(experiment, fits, options) + _clock_notes(labels)
    return result_of(fits, labels, notes, facts).announced()


def _labels(experiment: Experiment, options: FitOptions) -> pd.DataFrame:
    total = len(experiment.channels)

    def each_channels(name: str, given: Sequence[str] | None, default: str) -> list[str]:
        if given is not None and len(given) != total:
            raise EarspanError(f"{name} has {len(given)} names, for {total} channels.")
        return [default] * total if given is None else [str(each) for each in given]

    return pd.DataFrame(
        {
            "group": each_channels("groups", options.groups, "electrodes"),
            "channel": np.arange(total),
            "name": experiment.channels,
            "subject": each_channels("subjects", experiment.subjects or options.subjects, ""),
        }
    )


def _comparisons(experiment: Experiment, options: FitOptions) -> dict[float, list[Comparison]]:
    """By stretch factor."""
    sequences, excluded = experiment.stimuli.sequences, set(map(str, options.exclude or ()))
    sources = {name for each in sequences for name in each.sources.tolist()}
    if unknown := sorted(excluded - sources):
        raise EarspanError(
            f"No source is called '{unknown[0]}'. They are like {sorted(sources)[:3]}."
        )
    lag_rate = FINE_RATE if experiment.sample_rate > FINE_RATE - 1e-3 else USUAL_LAG_RATE
    return {
        stretch: comparisons_of(
            experiment.at_stretch(stretch).stimuli.sequences, lag_rate, excluded
        )
        for stretch in sorted({each.stretch for each in sequences})
    }


def _clocks(
    experiment: Experiment, by_stretch: dict[float, list[Comparison]], subjects: "pd.Series[str]"
) -> Array:
    """For each channel, its subject's, unless it surely has its own."""
    clocks, comparisons = np.ones(len(subjects)), [x for each in by_stretch.values() for x in each]
    for channels in experiment.sets_alike_in(subjects.to_numpy()):
        steady = without_trends(experiment.stimuli.sequences, experiment.of_channels(channels))
        clocks[channels] = clock_factors(comparisons, steady)
    return clocks


def _notes(experiment: Experiment, fits: dict[float, Fit], options: FitOptions) -> list[str]:
    notes, rate, shortest_ms = (
        list(experiment.notes),
        experiment.sample_rate,
        experiment.shortest_ms,
    )
    measured = np.hstack([fit.curves.noise_ceiling.notnull().values for fit in fits.values()])
    if not options.resamples:
        notes.append("No channel was tested, so widths may be fits to noise alone.")
    if experiment.repetitions < 2:
        notes.append(
            "With one repetition there is no noise ceiling, so no window was fitted. The "
            "cross-context correlations are in the result."
        )
    elif incomplete := int((measured.any(1) & (measured.mean(1) < 0.97)).sum()):
        notes.append(
            f"{incomplete} channels lack an order or a second repetition at some durations, which "
            "their fits leave out."
        )
    if shortest_ms > 25:
        notes.append(f"At {rate:g} Hz, widths under {shortest_ms:.0f} ms are below_range.")
    if rate >= VOLTAGE_RATE and not options.high_gamma:
        notes.append(
            f"These responses, at {rate:g} Hz, were fitted as they are. If they are raw voltage, "
            "give --high-gamma (high_gamma=True in Python), or fit an envelope of your own."
        )
    return notes


def _clock_notes(labels: pd.DataFrame) -> list[str]:
    notes = []
    for subject, channels in labels.groupby("subject", sort=False).clock:
        whose, usual = f" of {subject!s}" if subject else "", float(channels.mode()[0])
        if usual != 1:
            notes.append(
                f"The responses{whose} line up with the sound at a rate that is {usual - 1:+.3%} "
                "from the stated one. That clock was used."
            )
        if others := int((channels != usual).sum()):
            notes.append(
                f"{others} channels{whose} have clocks of their own, which were used. If channels "
                "are from several people or amplifiers, say so with subjects: a small error does "
                "not show in one channel."
            )
    return notes

"""`fit_recordings`: from a laboratory's responses to each channel's Gamma window."""

import json
import logging
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import pandas as pd
import torch

from earspan.analyses.neural.clock import clock_factor
from earspan.analyses.neural.comparisons import Comparison, comparisons_of
from earspan.analyses.neural.correlations import Sums, correlations_of, sums_of
from earspan.analyses.neural.curves import Correlations
from earspan.analyses.neural.gamma import Array
from earspan.analyses.neural.grid import ALL_SHIFTS, CAUSAL_SHIFTS, Grid
from earspan.analyses.neural.options import FitOptions
from earspan.analyses.neural.reading.experiment import FINE_RATE, Experiment, read_experiment
from earspan.analyses.neural.refinement import refine
from earspan.analyses.neural.result import SHORTEST_MS, WidthsResult
from earspan.analyses.neural.sequences import Responses
from earspan.analyses.neural.tables import Fit, kept_curves, result_of, with_status
from earspan.analyses.neural.trends import without_trends
from earspan.analyses.neural.uncertainty import (
    Jackknife,
    interval_ends,
    responds_early,
    significance,
)
from earspan.errors import EarspanError
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.stats.resampling import false_discovery_rate

CHANNELS_AT_ONCE = 100
USUAL_LAG_RATE = 100  # Hz, for responses that are not as fine as `FINE_RATE`
VOLTAGE_RATE = 400  # Hz: responses that come this fast may be raw voltage

log = logging.getLogger(__name__)


@function_of(FitOptions)
def fit_recordings(options: FitOptions) -> WidthsResult:
    """Fit a Gamma window to each channel's responses to the sequences of `write_stimuli`.

    Slow trends are removed, and a clock that is off is corrected.
    """
    experiment = read_experiment(options)
    labels, by_stretch = _labels(experiment, options), _comparisons(experiment, options)
    clocks, fits = np.ones(len(labels)), {}
    with progress_bar("Fitting", show=options.progress) as report:
        for channels in labels.groupby("subject").indices.values():
            responses = _prepared(experiment, list(by_stretch), np.asarray(channels), 1.0)
            every = [each for comparisons in by_stretch.values() for each in comparisons]
            clocks[channels] = clock_factor(every, responses)
        done, parts = count(1), len(by_stretch) * len(_batches(clocks))
        for stretch, comparisons in by_stretch.items():
            fitter = _Fitter(experiment, stretch, comparisons, options)
            fits[stretch] = fitter.fit(clocks, lambda: report(next(done), parts))

    settings = {name: getattr(options, name) for name in ("causal", "resamples", "seed")}
    facts = {
        "source": f"{len(labels)} channels with up to {experiment.repetitions} repetitions",
        "settings": json.dumps(
            settings | {"high_gamma": options.high_gamma, "exclude": options.exclude}
        ),
        "rate": experiment.sample_rate,
        "start": experiment.start,
        "shortest_ms": _shortest_ms(experiment),
        "crossfade": experiment.stimuli.crossfade,
    }
    notes = _notes(experiment, fits, options) + _clock_notes(experiment, labels.subject, clocks)
    return result_of(fits, labels.assign(clock=clocks), notes, facts).announced()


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
            "subject": each_channels("subjects", options.subjects, ""),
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
        stretch: comparisons_of([x for x in sequences if x.stretch == stretch], lag_rate, excluded)
        for stretch in sorted({each.stretch for each in sequences})
    }


def _prepared(
    experiment: Experiment, stretches: list[float], channels: np.ndarray, clock: float
) -> Responses:
    """These channels' responses at these speech rates, on this clock and without their trends."""
    sequences = [each for each in experiment.stimuli.sequences if each.stretch in stretches]
    responses = {
        each.name: experiment.responses[each.name].of_channels(channels).on_clock(clock)
        for each in sequences
    }
    return without_trends(sequences, responses)


def _batches(clocks: Array) -> list[np.ndarray]:
    """A few channels at a time, which bounds the memory. Those of a batch share their clock."""
    alike = (np.flatnonzero(clocks == each) for each in np.unique(clocks))
    return [some for x in alike for some in np.array_split(x, -(-len(x) // CHANNELS_AT_ONCE))]


def _shortest_ms(experiment: Experiment) -> float:
    """Sampling smooths a response, so that windows under two samples all look alike."""
    return max(2000 / experiment.sample_rate, SHORTEST_MS)


class _Fitter:
    """For the sequences of one speech rate."""

    def __init__(
        self,
        experiment: Experiment,
        stretch: float,
        comparisons: list[Comparison],
        options: FitOptions,
    ) -> None:
        self.experiment, self.stretch, self.options = experiment, stretch, options
        self.comparisons, self.curves = comparisons, [each.curve for each in comparisons]
        shifts = CAUSAL_SHIFTS if options.causal else ALL_SHIFTS
        self.grid = Grid(self.curves, experiment.stimuli.crossfade, shifts)

    def fit(self, clocks: Array, tick: Callable[[], None]) -> Fit:
        batches, parts = _batches(clocks), []
        for channels in batches:
            responses = _prepared(self.experiment, [self.stretch], channels, clocks[channels[0]])
            parts.append(self._fit_some(sums_of(self.comparisons, responses)))
            tick()
        order = np.concatenate(batches).argsort()
        tables, datas, precisions, predictions, deviations = zip(*parts, strict=True)
        table = pd.concat(tables).iloc[order].reset_index(drop=True)
        data = Correlations.joined(datas).of_rows(order)
        precision, predicted = torch.cat(precisions)[order], torch.cat(predictions)[order]
        moved = np.concatenate(deviations, axis=1)[:, order]
        tested = bool(self.options.resamples)
        if tested:
            table = table.assign(
                **interval_ends(*table[["width_ms", "center_ms"]].to_numpy().T, moved)
            )
        curves = kept_curves(self.grid, data, predicted, np.arange(len(table)))
        return Fit(self._judged(table, data, precision), moved[..., 0] if tested else None, curves)

    def _fit_some(
        self, sums: list[Sums]
    ) -> tuple[pd.DataFrame, Correlations, torch.Tensor, torch.Tensor, Array]:
        data, jackknife = correlations_of(sums), Jackknife.of(sums, self.curves)
        precision = jackknife.precision(self.curves)
        refined = refine(self.grid, data, precision, self.grid.best_windows(data, precision))
        return refined.windows, data, precision, refined.predicted, jackknife.deviations(refined)

    def _judged(
        self, table: pd.DataFrame, data: Correlations, precision: torch.Tensor
    ) -> pd.DataFrame:
        """With each channel's ceiling, test and status."""
        options, measured = self.options, data.has_ceiling().numpy()
        durations = pd.DataFrame(measured.T).groupby([x.duration for x in self.curves]).any().sum()
        faults = {"no_data": ~data.observed.any(1).numpy(), "no_ceiling": durations.to_numpy() < 2}
        random = np.array([curve.natural is None for curve in self.curves])
        ceilings = np.ma.array(data.mean_ceilings().numpy(), mask=~measured)
        table["ceiling"] = ceilings[:, random if random.any() else ~random].mean(1).filled(np.nan)
        if options.resamples and len(rows := np.flatnonzero(~faults["no_ceiling"])):
            rng = np.random.default_rng(options.seed)
            p = significance(self.grid, data.of_rows(rows), precision[rows], options.resamples, rng)
            table.loc[rows, "p"], table.loc[rows, "p_adjusted"] = p, false_discovery_rate(p)
        elif options.resamples:
            log.info("Nothing is resampled, since no channel has a noise ceiling.")
        early = responds_early(self.grid, data, precision) & options.causal
        return with_status(table, self.grid, _shortest_ms(self.experiment), faults, early)


def _notes(experiment: Experiment, fits: dict[float, Fit], options: FitOptions) -> list[str]:
    notes, rate, shortest_ms = (
        list(experiment.notes),
        experiment.sample_rate,
        _shortest_ms(experiment),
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


def _clock_notes(experiment: Experiment, subjects: "pd.Series[str]", clocks: Array) -> list[str]:
    rate = experiment.sample_rate
    return [
        f"The responses{f' of {subject}' if subject else ''} line up with the sound at "
        f"{rate * clock:.6g} Hz, which is {clock - 1:+.3%} from the stated rate. That was used."
        for subject, clock in dict(zip(subjects, clocks, strict=True)).items()
        if clock != 1
    ]

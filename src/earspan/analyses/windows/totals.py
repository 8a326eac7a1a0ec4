"""The running totals of a measurement, and what can be read from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.windows.codes import code_vectors
from earspan.analyses.windows.experiment import Experiment
from earspan.analyses.windows.footprint import sums_bytes
from earspan.analyses.windows.moments import Lags, Moments, Onsets, Powers, reduce
from earspan.analyses.windows.outliers import NO_OUTLIERS, Outliers, find_outliers
from earspan.analyses.windows.stimuli import Layout
from earspan.runtime.bands import Band
from earspan.runtime.baseline import ROUNDING_STEPS
from earspan.runtime.scratch import MOST_HELD, Scratch
from earspan.stats.peaks import (
    correlation_at,
    find_top,
    jackknife_deviations,
    layer_shortfall,
    read_peak,
)
from earspan.stats.windows import Peaks

GAIN_STEPS = 2048  # to which gains are rounded, so that they take next to no room in a file


class Track(NamedTuple):
    """Units whose moments are kept together: a band, or one layer without its outlying frames."""

    band: Band
    columns: NDArray[np.int64]
    """The place of each of its units among those of all layers."""
    trimmed_layer: str | None = None

    @property
    def layers(self) -> list[slice]:
        """Where each layer lies among its units."""
        return [slice(None)] if self.trimmed_layer else list(self.band.layers.values())


class Reduced(NamedTuple):
    """One round, ready to be added."""

    duration: int
    moments: list[Moments]
    """By track."""
    outliers: Tensor
    """[layer, 4]. See `Outliers`."""


class Reading(NamedTuple):
    """What one duration's moments say of some units."""

    peak: Tensor
    gain: Tensor
    deviation: Tensor
    events: Tensor
    at_edge: Tensor
    finite: Tensor
    powers: Tensor


class Totals:
    """Moments at one stretch factor, by duration and track. They do not grow with the segments."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.framing = experiment, experiment.runner.framing
        self.tracks = [Track(band, band.columns) for band in self.framing.bands]
        self.tracks += [
            Track(self.framing.band_of(name), np.r_[self.framing.columns[name]], name)
            for name in experiment.trimmed_layers
        ]
        self.moments: dict[int, list[Moments]] = {}
        self.best_lags: dict[int, list[Tensor]] = {}
        """Where later rounds keep their groups. It is -1 until a duration has been read."""
        self.outliers = torch.zeros(len(self.framing.layers), 4, dtype=torch.float64)
        size = sum(
            len(track.columns) * sums_bytes(experiment.design, track.band, experiment.durations)
            for track in self.tracks
        )
        too_large = size * len(experiment.options.factors) > MOST_HELD
        self.scratch = Scratch(size, torch.device("cpu"), in_file=too_large)
        self._readings: dict[tuple[int, int], list[Reading]] = {}

    def make_room(self, duration: int) -> None:
        if duration not in self.moments:
            sizes = [(self._lags(duration, track), len(track.columns)) for track in self.tracks]
            self.moments[duration] = [Moments.zeros(*each, self.scratch) for each in sizes]
            self.best_lags[duration] = [torch.full([units], -1) for _, units in sizes]

    def sums(self) -> Iterator[tuple[str, Tensor]]:
        """All that adds up over rounds and processes, by a name to store it under."""
        yield "outliers", self.outliers
        for duration, tracks in self.moments.items():
            for index, moments in enumerate(tracks):
                for name, sums in vars(moments).items():
                    yield f"{duration}/{index}/{name}", sums

    def lags(self) -> Iterator[tuple[str, Tensor]]:
        for duration, tracks in self.best_lags.items():
            for index, best in enumerate(tracks):
                yield f"{duration}/{index}/best_lag", best

    def reduce(self, responses: list[Tensor], layout: Layout) -> Reduced:
        """The moments of a round's responses by band, which are used up."""
        moments: list[Moments] = []
        outliers: dict[str, Outliers] = {}
        centred: dict[str, Tensor] = {}
        outlying: dict[str, Tensor] = {}
        for index, track in enumerate(self.tracks):
            band, lags = track.band, self._lags(layout.duration, track)
            onsets = Onsets.of(layout, self.framing.tick, band, lags.phases)
            best = self.best_lags[layout.duration][index]
            known = best if best[0] >= 0 else None
            if layer := track.trimmed_layer:
                rows = centred[layer].contiguous()
                kept = (~outlying[layer]).reshape(*rows.shape[:-1], 1).to(rows)
                moments.append(reduce(rows, onsets, lags, known, kept))
            elif band.codes:
                vectors = code_vectors(onsets.by_row(responses[index]))
                moments.append(reduce(vectors, onsets, lags, known))
                outliers |= dict.fromkeys(band.layers, NO_OUTLIERS)
            else:
                rows = onsets.by_row(responses[index])
                moments.append(reduce(rows, onsets, lags, known))
                for name, units in band.layers.items():
                    centred[name] = rows[..., units]
                    teams = centred[name].unflatten(1, (layout.teams, -1)).flatten(0, 1)
                    outlying[name], outliers[name] = find_outliers(teams)
            self.experiment.runner.put_away()
        by_layer = [outliers[name] for name in self.framing.layers]
        return Reduced(layout.duration, moments, torch.tensor(by_layer, dtype=torch.float64))

    def add(self, reduced: Reduced) -> None:
        self.outliers += reduced.outliers
        for total, moments in zip(self.moments[reduced.duration], reduced.moments, strict=True):
            total.add(moments)
        self.scratch.put_away()

    def segments(self) -> dict[int, int]:
        """By duration, from short to long, for those that have had a round."""
        counts = {d: int(Powers(*each[0].powers).segments[0]) for d, each in self.moments.items()}
        return {duration: counts[duration] for duration in sorted(counts) if counts[duration]}

    def outliers_by_layer(self) -> list[Outliers]:
        return [Outliers(*sums) for sums in self.outliers.tolist()]

    def read_peaks(self, *, trimmed: bool = False) -> Peaks:
        """The peaks so far of all units, or of the trimmed layers' without their outlying frames.

        Later rounds keep their groups at the lags found here.
        """
        segments = self.segments()
        chosen = [i for i, track in enumerate(self.tracks) if bool(track.trimmed_layer) == trimmed]
        columns = np.concatenate([self.tracks[index].columns for index in chosen])
        order, columns = columns.argsort(), np.sort(columns)
        by_track = [self._read(*each) for each in segments.items()]
        readings = [[tracks[index] for index in chosen] for tracks in by_track]
        profile, locality = self.experiment.profile, self.experiment.locality
        return self._peaks(readings, order, profile.resolution[columns], locality.delayed[columns])

    def read_whole_peaks(self) -> Peaks:
        """Those of each layer as a whole, which stands where a unit would."""
        segments, layers = self.segments(), list(self.framing.layers)
        tracks = {i: track for i, track in enumerate(self.tracks) if not track.trimmed_layer}
        order = np.argsort([layers.index(name) for x in tracks.values() for name in x.band.layers])
        readings = []
        for duration in segments:
            row = []
            for index, track in tracks.items():
                moments = self.moments[duration][index].summed(track.layers)
                row.append(_read_whole(moments, self._lags(duration, track)))
            readings.append(row)
            self.scratch.put_away()
        resolution = self.experiment.profile.resolution
        finest = np.array([resolution[units].min() for units in self.framing.columns.values()])
        return self._peaks(readings, order, finest, np.zeros(len(layers), bool))

    def _peaks(
        self,
        readings: list[list[Reading]],
        order: NDArray[np.intp],
        resolution: NDArray[np.float64],
        delayed: NDArray[np.bool_],
    ) -> Peaks:
        """From readings by duration and track, whose units `order` puts in the layers' order."""

        def joined(field: str) -> NDArray[np.float64]:
            rows = ([getattr(each, field) for each in tracks] for tracks in readings)
            return torch.stack([torch.cat(row, -1) for row in rows]).numpy()[..., order]

        _, frames, squared_means, squares, _ = joined("powers").sum(0)
        rounding = np.maximum((ROUNDING_STEPS * resolution) ** 2 * squared_means, 1e-30 * frames)
        return Peaks(
            durations=np.array(list(self.segments())) / self.experiment.design.sample_rate,
            segments=np.array(list(self.segments().values())),
            peak=joined("peak"),
            gain=(joined("gain") * GAIN_STEPS).round() / GAIN_STEPS,
            deviation=joined("deviation").swapaxes(0, 1),
            events=joined("events"),
            at_edge=joined("at_edge").astype(bool),
            constant=(squares <= rounding) | (resolution == 1),
            not_finite=(joined("finite") == 0).sum(0) > 0,
            delayed=delayed,
        )

    def empty_into(self, curves: dict[str, NDArray[np.float32]]) -> None:
        """Fill each layer's [duration, lag, unit] with correlations at whole frames of lag.

        They are NaN past a duration's last lag. This uses up the totals, so that both are never
        held at once.
        """
        for row, duration in enumerate(self.segments()):
            for track, moments in zip(self.tracks, self.moments.pop(duration), strict=True):
                if track.trimmed_layer:
                    continue
                lags = self._lags(duration, track)
                whole = torch.arange(len(lags.frames)) * lags.phases + lags.phases - 1
                whole = whole[:, None].expand(-1, len(track.columns))
                correlation = correlation_at(moments.curves(lags), whole, lags.box).numpy()
                for name, units in track.band.layers.items():
                    curves[name][row, : len(correlation)] = correlation[:, units]
                    curves[name][row, len(correlation) :] = np.nan
            self.scratch.put_away()

    def _lags(self, duration: int, track: Track) -> Lags:
        return Lags.of(self.experiment.design, duration, track.band)

    def _read(self, duration: int, segments: int) -> list[Reading]:
        """By track. A duration is read again only once it has more segments."""
        if (duration, segments) not in self._readings:
            self._readings = {key: old for key, old in self._readings.items() if key[0] != duration}
            indices = range(len(self.tracks))
            self._readings[duration, segments] = [self._read_track(duration, i) for i in indices]
            self.scratch.put_away()
        return self._readings[duration, segments]

    def _read_track(self, duration: int, index: int) -> Reading:
        moments, track = self.moments[duration][index], self.tracks[index]
        lags, published = self._lags(duration, track), self.experiment.options.as_published
        curves = moments.curves(lags)
        top, highest = moments.top(curves, lags), curves.amax(0)
        self.best_lags[duration][index].copy_(top.lag)
        peak, segments = read_peak(curves, top, lags.box), moments.segments_in_box(lags)
        deviation = jackknife_deviations(moments.by_group)
        gain = torch.zeros_like(peak)
        for units in [] if published else track.layers:
            own = (each[..., units] for each in (curves, peak, deviation, segments))
            gain[units] = layer_shortfall(*own, box=lags.box, duration=lags.duration)
        return _reading(
            moments, lags, curves, highest if published else peak + gain, gain, deviation
        )


def _read_whole(moments: Moments, lags: Lags) -> Reading:
    """Many units together have less noise than their segments would say, so it is measured."""
    curves, deviation = moments.curves(lags), jackknife_deviations(moments.by_group)
    top = find_top(curves, 1 / deviation.square().sum(0).clamp(1e-9, 1), lags.box, lags.duration)
    peak = read_peak(curves, top, lags.box)
    return _reading(moments, lags, curves, peak, torch.zeros_like(peak), deviation)


def _reading(
    moments: Moments, lags: Lags, curves: Tensor, peak: Tensor, gain: Tensor, deviation: Tensor
) -> Reading:
    return Reading(
        peak=peak,
        gain=gain,
        deviation=deviation,
        events=Powers(*moments.powers).events.float(),
        at_edge=torch.maximum(curves[lags.phases - 1], curves[-1]) > 0.9 * curves.amax(0),
        finite=moments.by_lag.sum((0, 1)).isfinite(),
        powers=moments.powers.clone(),
    )

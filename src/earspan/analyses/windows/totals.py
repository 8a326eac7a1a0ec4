"""The running totals of a measurement, and what can be read from them."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.windows.design import lags_of
from earspan.analyses.windows.estimate import Peaks
from earspan.analyses.windows.experiment import Experiment
from earspan.analyses.windows.moments import Moments, pearson, reduce
from earspan.analyses.windows.stimuli import Layout
from earspan.runtime.baseline import ROUNDING_STEPS


class Totals:
    """Moments at one stretch factor, by duration and band. They never grow."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.bands, device = experiment.runner.framing.bands, experiment.runner.device
        self.moments = {
            duration: [
                Moments.zeros(len(lags_of(b, duration)), len(b.columns), device) for b in self.bands
            ]
            for duration in experiment.durations
        }
        self.best_lags = {
            duration: [
                torch.zeros(len(b.columns), dtype=torch.long, device=device) for b in self.bands
            ]
            for duration in experiment.durations
        }

    def sums(self) -> Iterator[Tensor]:
        return (sums for bands in self.moments.values() for moments in bands for sums in moments)

    def lags(self) -> Iterator[Tensor]:
        return (lags for bands in self.best_lags.values() for lags in bands)

    def add(self, responses: list[Tensor], layout: Layout, *, pilot: bool) -> None:
        duration = layout.duration
        for band, response, moments, best in zip(
            self.bands, responses, self.moments[duration], self.best_lags[duration], strict=True
        ):
            lags = lags_of(band, duration)
            moments.add(reduce(response, layout, band.frames, lags, None if pilot else best))

    def read_peaks(self) -> Peaks:
        """The peaks so far. Later rounds keep their groups at the lags found here."""
        rows = [self._read(duration) for duration in self.moments]
        peak, at_edge, events, finite, deviation, powers = map(np.stack, zip(*rows, strict=True))
        _, frames, level, squares, _ = powers.sum(0)
        findings = self.experiment.profile
        assert findings.locality
        rounding = np.maximum((ROUNDING_STEPS * findings.resolution) ** 2 * level, 1e-30 * frames)
        return Peaks(
            durations=self.experiment.seconds,
            segments=powers[:, 0, 0].round().astype(np.int64),
            peak=peak,
            deviation=deviation.swapaxes(0, 1),
            events=events.astype(np.float32),
            at_edge=at_edge,
            constant=(squares <= rounding) | (findings.resolution == 1),
            not_finite=(~finite).sum(0) > 0,
            delayed=findings.locality.delayed,
            lag_step=self.experiment.runner.framing.by_unit(
                [torch.full([len(b.columns)], b.hop) for b in self.bands]
            ),
        )

    def empty_into(self, curves: dict[str, NDArray[np.float32]]) -> None:
        """Fill each layer's [duration, lag, unit] with correlations, and NaN past the last lag.

        This uses up the totals, so that both are never held at once.
        """
        for row, duration in enumerate(list(self.moments)):
            for band, moments in zip(self.bands, self.moments.pop(duration), strict=True):
                correlation = pearson(moments.by_lag).cpu().numpy()
                for name, units in band.layers.items():
                    curves[name][row, : len(correlation)] = correlation[:, units]
                    curves[name][row, len(correlation) :] = np.nan

    def _read(self, duration: int) -> list[NDArray[np.float64]]:
        parts = []
        for moments, best in zip(self.moments[duration], self.best_lags[duration], strict=True):
            correlation = pearson(moments.by_lag)
            best.copy_(moments.best_lag(correlation))
            top = correlation.amax(0)
            central = correlation.gather(0, best[None])[0]
            parts.append(
                (
                    top if self.experiment.options.as_published else central,
                    torch.maximum(correlation[0], correlation[-1]) > 0.9 * top,
                    moments.events(),
                    moments.by_lag.sum((0, 1)).isfinite(),
                    moments.deviations(),
                    moments.powers,
                )
            )
        return [
            self.experiment.runner.framing.by_unit(list(values))
            for values in zip(*parts, strict=True)
        ]

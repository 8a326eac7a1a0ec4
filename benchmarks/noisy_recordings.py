"""Errors of fitted widths on simulated recordings, beside those of the published estimator.

python benchmarks/noisy_recordings.py LibriSpeech/test-clean
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from listeners import heard, noisy

import earspan
from earspan.analyses.neural.events import read_events
from earspan.analyses.neural.gamma import SHAPES, Predictor
from earspan.analyses.neural.grid import CAUSAL_SHIFTS

WIDTHS = np.geomspace(1 / 32, 1, 100)


def published(events, responses):
    """Odd against even repetitions, and the loss (r - c p)² - e p² with a ceiling at each lag."""
    pairs, crossfade = read_events(events)
    predictor, loss = Predictor(SHAPES.repeat(100), np.tile(WIDTHS, 5), crossfade), 0
    for duration, stems, places in pairs:
        frames = round(100 * duration)
        lags = np.arange(frames + 101)
        halves = []
        for stem, place in zip(stems, places, strict=True):
            times = place[:, None] * frames + lags
            inside = (times >= 200) & (times < responses[stem].shape[1])
            for half in (responses[stem][::2].mean(0), responses[stem][1::2].mean(0)):
                halves.append(np.where(inside[..., None], half.take(times, 0, mode="clip"), np.nan))

        def correlation(one, other, halves=halves):
            a, b = halves[one] + 0 * halves[other], halves[other] + 0 * halves[one]
            a, b = (np.nan_to_num(each - np.nanmean(each, 0)) for each in (a, b))
            return torch.tensor((a * b).sum(0) / np.sqrt((a * a).sum(0) * (b * b).sum(0))).float()

        r, c1, c2 = (
            (correlation(0, 3) + correlation(1, 2)) / 2,
            correlation(0, 1),
            correlation(2, 3),
        )
        values, nearest = predictor.curves(duration, lags / 100 - CAUSAL_SHIFTS[:, None])
        p = torch.tensor(values[nearest]).permute(2, 3, 0, 1).flatten(0, 2)
        loss = loss + places.shape[1] * (p**2 @ (c1 * c2) - p @ (r * (c1 + c2)))
    return WIDTHS[np.unravel_index(loss.argmin(0).numpy(), (5, 100, 5, 51))[1]]


def main(audio):
    rows, truth, levels = [], np.geomspace(0.03, 0.5, 50), [0.4, 0.1, 0.05, 0]
    for seed in range(4):
        with tempfile.TemporaryDirectory() as folder:
            events = earspan.write_stimuli(audio, folder, seed=seed)
            rng = np.random.default_rng(seed)
            clean = heard(events, truth, rng.integers(1, 6, 50), rng.uniform(0, 0.15, 50))
            each = [noisy(clean, retest, rng) for retest in levels]
            responses = {stem: np.concatenate([x[stem] for x in each], 2) for stem in clean}
            began = time.perf_counter()
            table = earspan.fit_recordings(events, responses, rate=100, progress=False).table()
            print(f"200 channels: {time.perf_counter() - began:.1f} s")
            if seed == 0:
                began = time.perf_counter()
                earspan.fit_recordings(events, responses, rate=100, resamples=0)
                print(f"The grid alone: {time.perf_counter() - began:.1f} s")
            true = 1000 * np.tile(truth, 4)
            columns = {
                "retest": np.repeat(levels, 50),
                "earspan": table.width_ms / true - 1,
                "published": 1000 * published(events, responses) / true - 1,
                "covered": (table.width_low_ms <= true) & (true <= table.width_high_ms),
                "significant": table.p <= 0.05,
                "ok": table.status == "ok",
            }
            rows.append(pd.DataFrame(columns))
    groups = pd.concat(rows).groupby("retest")
    print("Median absolute error", groups[["earspan", "published"]].agg(lambda e: e.abs().median()))
    print("Median error", groups[["earspan", "published"]].median(), sep="\n")
    print(groups[["covered", "significant", "ok"]].mean())


if __name__ == "__main__":
    main(sys.argv[1:])

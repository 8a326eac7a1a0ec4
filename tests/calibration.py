"""Default runs whose truth is known, with the errors of their medians, intervals and tests."""

import numpy as np
import pandas as pd
import torch
from known import (
    analytic_powers,
    analytic_reach,
    analytic_window,
    filters,
    measure,
    position_code,
    white_noise,
)
from scipy.optimize import brentq
from scipy.special import owens_t
from scipy.stats import norm

import earspan

# Each is an amplitude over time from 0 to 1, which runs from the present back into the past.
# The estimator was built with `SEEN` and the shapes of `known.py` in view, and not `UNSEEN`.
SEEN = {
    "gamma": lambda t: t**2 * np.exp(-12 * t),
    "triangle": lambda t: 1 - np.abs(2 * t - 1),
    "gaussian": lambda t: np.exp(-18 * (t - 0.5) ** 2),
    "two-sided": lambda t: np.exp(-np.where(t < 0.3, 16, 7) * np.abs(t - 0.3)),
    "rising": lambda t: t,
    "trapezoid": lambda t: np.minimum(4 * np.minimum(t, 1 - t), 1),
    "falling": lambda t: 1 - t,
    "dome": lambda t: np.sqrt(t * (1 - t)),
    "power law": lambda t: 1 / (1 + 6 * t),
    "step": lambda t: np.where(t < 0.4, 1, 0.6),
    "swelling": lambda t: 0.3 + t**2,
    "two humps": lambda t: 0.5 + np.sin(2 * np.pi * t) ** 2,
    "cosine": lambda t: np.cos(np.pi / 2 * t),
    "lognormal": lambda t: np.exp(-(np.log(t / 0.2) ** 2)),
    "root": np.sqrt,
    "peak on a floor": lambda t: 0.35 + np.exp(-50 * (t - 0.3) ** 2),
    "echo": lambda t: np.exp(-4 * (t % 0.5)) * np.where(t < 0.5, 1, 0.6),
    "ripple": lambda t: 1 + 0.4 * np.cos(6 * np.pi * t),
    "sech": lambda t: 1 / np.cosh(8 * (t - 0.4)),
    "alpha": lambda t: t * np.exp(-7 * t),
    "sigmoid": lambda t: 1 / (1 + np.exp(10 * (t - 0.6))),
    "late peak": lambda t: t**3 * np.sqrt(1 - t),
    "two scales": lambda t: np.exp(-20 * t) + 0.4 * np.exp(-2 * t),
    "two lobes": lambda t: np.abs(np.sin(2 * np.pi * t)) * (1 - t / 2),
    "cauchy": lambda t: 1 / (1 + (9 * (t - 0.45)) ** 2),
    "weibull": lambda t: np.sqrt(t) * np.exp(-5 * t**1.5),
    "skewed dome": lambda t: t**0.7 * (1 - t) ** 2,
    "shelf": lambda t: np.minimum(1, 0.25 + 2.5 * np.abs(1 - t) ** 2),
    "ringing": lambda t: np.exp(-3 * t) * (1 + 0.5 * np.cos(8 * np.pi * t)),
    "two bells": lambda t: np.exp(-60 * (t - 0.25) ** 2) + 0.7 * np.exp(-40 * (t - 0.7) ** 2),
    "hamming": lambda t: 0.54 - 0.46 * np.cos(2 * np.pi * t),
    "rayleigh": lambda t: t * np.exp(-9 * t**2),
    "stretched decay": lambda t: np.exp(-4 * np.sqrt(t)),
    "rise and hold": lambda t: np.tanh(5 * t) * (1 - 0.4 * t),
    "sawtooth": lambda t: 1 - 0.6 * (3 * t % 1),
    "bell and shoulder": lambda t: (
        np.exp(-50 * (t - 0.3) ** 2) + 0.45 * np.exp(-20 * (t - 0.65) ** 2)
    ),
    "late echo": lambda t: np.exp(-5 * t) + 0.35 * np.exp(-60 * (t - 0.6) ** 2),
}
UNSEEN = {
    "blackman": lambda t: 0.42 - 0.5 * np.cos(2 * np.pi * t) + 0.08 * np.cos(4 * np.pi * t),
    "gumbel": lambda t: np.exp(-(8 * t - 2) - np.exp(2 - 8 * t)),
    "inverse root": lambda t: 1 / np.sqrt(1 + 12 * t),
    "three steps": lambda t: 1 - 0.25 * np.floor(3 * t),
    "notch": lambda t: np.sin(np.pi * t) ** 0.5 * (1 - 0.6 * np.exp(-80 * (t - 0.4) ** 2)),
    "two decays": lambda t: np.exp(-9 * t) + 0.3 * (1 - t),
}
FAMILIES = SEEN | UNSEEN
SCENARIOS = ["independent", "three sources", "huge frames", "stretched"]
HUGE, RARE = 8, 0.02  # the gain of a huge frame, and the share of frames that have it
DEFAULT = {"precision": 0.1, "durations": None}


def amplitude(family, window):
    """The filter of this family whose window is about `window` ms."""

    def of(length):
        return FAMILIES[family]((np.arange(round(length)) + 0.5) / round(length))

    length = 400 * window / analytic_window(of(400))
    return of(length * window / analytic_window(of(length)))


def layer(scenario, shape, seed, hop=20):
    if scenario == "independent":
        return filters(shape, 32, hop, seed=seed)
    if scenario == "huge frames":
        bank = filters(shape, 17, hop, seed=seed)

        def respond(samples):  # one more filter decides when all the others are huge
            trigger, units = bank(samples).split([1, 16], -1)
            return units * (1 + (HUGE - 1) * (trigger > norm.isf(RARE)))

        return respond
    # Each source has every third sample, so that all their mixtures have the one window.
    thirds = [shape * (np.arange(len(shape)) % 3 == n) for n in range(3)]
    sources = [filters(each, 1, hop, seed=3 * seed + n) for n, each in enumerate(thirds)]
    mixture = torch.randn(3, 32, generator=torch.Generator().manual_seed(seed))
    return lambda samples: torch.cat([each(samples) for each in sources], -1) @ mixture


def staggered(shape, seed, units=32):
    """Independent units of one window, which peak at four lags."""
    groups = [filters(shape, units // 4, delay=37 * n, seed=4 * seed + n) for n in range(4)]
    return lambda samples: torch.cat([each(samples) for each in groups], -1)


def true_window(scenario, shape):
    """Huge frames differ between contexts unless the trigger is all but the same in both."""
    if scenario != "huge frames":
        return analytic_window(shape)

    def excess(duration):
        _, own, all_ = analytic_powers(shape, duration)
        r = (own / all_).clip(0, 1)
        level = norm.isf(RARE) / np.sqrt(all_)  # ramps lower the trigger's variance
        one = norm.sf(level)
        both = one - 2 * owens_t(level, np.sqrt((1 - r) / (1 + r)))
        gains = 1 + 2 * (HUGE - 1) * one + (HUGE - 1) ** 2 * both
        return (r * gains / (1 + (HUGE**2 - 1) * one)).max() - 0.75

    return brentq(excess, 20, 2 * len(shape), xtol=0.05)


def run(scenario, shape, audio, case, seed, layers=1, precision=0.1):
    """Every other dozen of cases has a position code, and so is measured in slots."""
    kinds = ["independent", "three sources"] if scenario == "stretched" else [scenario] * layers
    bank = {str(n): layer(kind, shape, 10 * case + n) for n, kind in enumerate(kinds)}
    if scenario == "independent" and layers > 1:
        bank["1"] = staggered(shape, case)
    stretch = [0.8, 1.2] if scenario == "stretched" else None

    def respond(samples):
        plain = {name: each(samples) for name, each in bank.items()}
        return {name: position_code(x) for name, x in plain.items()} if case // 12 % 2 else plain

    return measure(respond, audio, stretch=stretch, seed=seed, precision=precision, durations=None)


def excess(value, low, high, truth):
    """How far the truth is from the value, as a share of the way to the interval's end."""
    return np.where(
        truth > value, (truth - value) / (high - value), (value - truth) / (value - low)
    )


def trial(scenario, case, *, layers=1, seeds=2, power=False, families=UNSEEN, precision=0.1):
    """A row for each layer of default runs with different seeds, or of one that is stretched.

    Each run is tested against the one before it. With `power`, one more is 10% longer.
    """
    family = list(families)[case % len(families)]
    window = np.exp(np.random.default_rng(case).uniform(np.log(50), np.log(400)))
    shape = amplitude(family, window / (1.6 if scenario == "huge frames" else 1))
    audio, truth = white_noise(7200, seed=case), true_window(scenario, shape)
    count = 1 if scenario == "stretched" else seeds
    runs = [
        run(scenario, shape, audio, case, 4 * case + n, layers, precision) for n in range(count)
    ]

    tables = []
    for index, result in enumerate(runs):
        if scenario == "stretched":
            p = result.stretch_tests().p.to_numpy()
        elif index or count > 2:
            p = earspan.compare({"a": runs[index - 1], "b": result}).summary().p.to_numpy()
        else:
            p = np.full(layers, np.nan)
        summary, units = result.summary(), result.to_dataframe().query("stretch == 1")
        natural = summary.query("stretch == 1")
        inside = (units.low_ms <= truth) & (truth <= units.high_ms)
        table = pd.DataFrame({"scenario": scenario, "family": family, "window": truth, "p": p})
        table["orders"] = result.dataset.orders
        table["error"] = natural.median_ms.to_numpy() / truth - 1
        table["layer"] = excess(
            *natural[["median_ms", "median_low_ms", "median_high_ms"]].T.values, truth
        )
        covered = inside[units.status == "ok"].groupby(units.layer).mean()
        table["units"] = covered.reindex(natural.layer).to_numpy()
        if scenario == "stretched":
            for factor, rows in summary.query("stretch != 1").groupby("stretch"):
                ends = rows[["adaptation", "adaptation_low", "adaptation_high"]]
                table[f"adaptation {factor}"] = excess(*ends.T.values, 0)
        if power and index == 0:
            longer = amplitude(family, 1.1 * analytic_window(shape))
            pair = {
                "first": result,
                "longer": run(scenario, longer, audio, case, 4 * case + 3, layers),
            }
            table["found"] = (earspan.compare(pair).summary().p_adjusted < 0.05).to_numpy(float)
        tables.append(table)
    return pd.concat(tables)


def reach_trial(case, families=UNSEEN):
    """A row for each layer and side, from as few segments as a default run has at 2.48 s.

    In two layers, sound from far away keeps the plateau at 0.92, and so noisy, as in real models.
    """
    family = list(families)[case % len(families)]
    window = np.exp(np.random.default_rng(case).uniform(np.log(50), np.log(250)))
    shape = amplitude(family, window)
    own, shared = (layer(kind, shape, case) for kind in ("independent", "three sources"))

    def with_far_sound(response):
        return response + 0.3 * response.roll(response.shape[1] // 2, 1)

    def respond(samples):
        clean = own(samples)
        noisy = {"independent": clean, "three sources": shared(samples)}
        layers = {"clean": clean} | {name: with_far_sound(x) for name, x in noisy.items()}
        return {name: position_code(x) for name, x in layers.items()}

    options = {"segments": 48, "durations": [0.04, 0.08, 0.16, 0.34, 0.7, 1.44, 2.48], "seed": case}
    summary = measure(respond, white_noise(1800, seed=case), **options).summary()
    tables = []
    for side, truth in zip(["past", "future"], analytic_reach(shape), strict=True):
        ends = summary[[f"{side}_ms", f"{side}_low_ms", f"{side}_high_ms"]].T.values
        errors = {"error": ends[0] - truth, "excess": excess(*ends, truth)}
        tables.append(pd.DataFrame({"layer": summary.layer} | errors))
    return pd.concat(tables).dropna()

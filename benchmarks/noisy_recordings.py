"""Errors and coverage of fitted windows on simulated recordings, with trends, clocks and rates.

    python benchmarks/noisy_recordings.py LibriSpeech/test-clean [--stimuli FOLDER...]

Each seed gives a set of stimuli. `--stimuli` adds sets of your own, each with its events.tsv.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import listeners
from listeners import heard, noisy, windows, with_trend

import earspan

FEATURES = [listeners.magnitude, listeners.compressed, listeners.high_band]
TRENDS = [listeners.decaying, listeners.drifting, listeners.fading]
CLOCKS = [0.99, 1.001, 1.005]
CHANNELS, RETESTS, STRETCH = 30, [0.4, 0.1, 0.05], [0.58, 1.73]


def fit(events, parts, **options):
    """Parts are responses by stem, whose channels are fitted together."""
    responses = {stem: np.concatenate([each[stem] for each in parts], 2) for stem in parts[0]}
    return earspan.fit_recordings(events, responses, rate=100, progress=False, **options)


def truths(rng, count=CHANNELS):
    return np.geomspace(0.03, 0.5, count), rng.integers(1, 6, count), rng.uniform(0, 0.15, count)


def scored(table, true):
    widths, centres = (np.resize(1000 * x, len(table)) for x in (true[0], windows(*true).median()))
    return table.assign(
        true_ms=widths,
        error=table.width_ms / widths - 1,
        centre_error=table.center_ms - centres,
        width_covered=table.width_low_ms.le(widths) & table.width_high_ms.ge(widths),
        centre_covered=table.center_low_ms.le(centres) & table.center_high_ms.ge(centres),
        significant=table.p <= 0.05,
    )


def accuracy(events, rng, seed):
    """Each feature at each level of noise. Only the magnitude's noise is white."""
    true, parts, labels = truths(rng), [], []
    for feature in FEATURES:
        clean = heard(events, *true, feature=feature)
        memory = 0 if feature is listeners.magnitude else 0.5
        parts += [noisy(clean, retest, rng, memory=memory) for retest in RETESTS]
        labels += [f"{feature.__name__} {retest}" for retest in RETESTS]
    result = fit(events, parts, groups=np.repeat(labels, CHANNELS), resamples=40, seed=seed)
    medians = result.summary().set_index("group")
    middle = 1000 * np.median(true[0])
    covered = medians.width_low_ms.le(middle) & medians.width_high_ms.ge(middle)
    table = scored(result.table(), true)
    return table.assign(median_covered=table.group.map(covered))


def random_contexts_alone(events, rng, seed):
    """The same sequences, with their sources withheld, so that no natural context is known."""
    true, bare = truths(rng), events.with_name("bare.tsv")
    table = pd.read_csv(events, sep="\t").drop(columns=["source", "source_onset"])
    table.to_csv(bare, sep="\t", index=False)
    clean = heard(events, *true)
    parts = [noisy(clean, retest, rng) for retest in RETESTS]
    result = fit(bare, parts, groups=np.repeat(RETESTS, CHANNELS), resamples=40, seed=seed)
    bare.unlink()
    return scored(result.table(), true)


def faults(events, rng, seed):
    """Each fault is a subject with the same noise, of whose channels half are deaf."""
    true, noise = truths(rng, CHANNELS // 2), rng.integers(2**32)

    def recorded(clock=1):
        clean = heard(events, *true, clock=clock)
        parts = [noisy(clean, x, np.random.default_rng([noise, x > 0])) for x in (0.2, 0)]
        return {stem: np.concatenate([each[stem] for each in parts], 2) for stem in clean}

    plain = recorded()
    parts = {"none": plain} | {x.__name__: with_trend(plain, x, rng) for x in TRENDS}
    for clock in CLOCKS:
        parts[f"clock {clock}"] = {
            stem: _to_length(each, plain[stem].shape[1]) for stem, each in recorded(clock).items()
        }
    names = np.repeat(list(parts), CHANNELS)
    table = fit(events, list(parts.values()), groups=names, subjects=names, seed=seed).table()
    deaf = np.resize(np.repeat([False, True], CHANNELS // 2), len(table))
    moved = table.width_ms / np.resize(table.width_ms[:CHANNELS], len(table)) - 1
    return scored(table, true).assign(deaf=deaf, moved=moved)


def _to_length(response, samples):
    padded = np.pad(response, ((0, 0), (0, samples), (0, 0)), constant_values=np.nan)
    return padded[:, :samples]


def yoking(events, rng, seed):
    true = (np.geomspace(0.05, 0.3, 15), *truths(rng, 15)[1:])
    parts = [noisy(heard(events, *true, yoking=index), 0.2, rng) for index in (0, 1)]
    result = fit(events, parts, groups=np.repeat([0, 1], 15), resamples=40, seed=seed)
    table, index = result.table(), np.repeat([0, 1], 15)
    return table.assign(covered=table.yoking_low.le(index) & table.yoking_high.ge(index))


def report(tables):
    covered = ["width_covered", "centre_covered"]
    for name in {"accuracy", "random_contexts_alone"} & set(tables):
        table = tables[name].assign(size=lambda x: x.error.abs())
        means = table.groupby("group")[table.columns.intersection([*covered, "median_covered"])]
        medians = table.groupby("group")[["size", "error", "centre_error"]].median()
        print(name, medians.join(means.mean()).round(3), sep="\n")
        print(table.groupby("set")[covered].mean().round(3), table[covered].mean(), sep="\n")
    if (table := tables.get("faults")) is not None:
        hearing, deaf = table[~table.deaf], table[table.deaf]
        print(hearing.pivot_table("moved", "group", "set", "median").round(3))
        print(hearing.pivot_table("clock", "group", "set", "median").round(5))
        called = deaf.assign(kept=deaf.status != "not_significant")
        print("Deaf channels", called.groupby("group")[["significant", "kept"]].mean(), sep="\n")
    if (table := tables.get("yoking")) is not None:
        print(table.pivot_table("yoking", "group", "set", "median").round(3))
        print(table.groupby("group").covered.mean())


def main():
    parts = {x.__name__: x for x in (accuracy, random_contexts_alone, faults, yoking)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[21, 22, 23, 24])
    parser.add_argument("--stimuli", type=Path, nargs="*", default=[])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--out", type=Path, help="a folder for each part's table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", earspan.EarspanWarning)
    pd.set_option("display.width", 120, "display.max_columns", None)

    tables = {}
    for name in arguments.parts:
        stretch, rows = STRETCH if name == "yoking" else None, []
        own = [] if stretch else arguments.stimuli
        for seed, given in [*((s, None) for s in arguments.seeds), *enumerate(own, 100)]:
            with tempfile.TemporaryDirectory() as folder:
                if given is None:
                    earspan.write_stimuli(arguments.audio, folder, seed=seed, stretch=stretch)
                began, events = time.perf_counter(), Path(given or folder, "events.tsv")
                table = parts[name](events, np.random.default_rng(seed), seed)
            rows.append(table.assign(set=given.name if given else f"seed {seed}"))
            print(f"{name}, {len(table)} channels: {time.perf_counter() - began:.0f} s", flush=True)
        tables[name] = pd.concat(rows)
        if arguments.out:
            tables[name].to_csv(arguments.out / f"{name}.csv")
    report(tables)


if __name__ == "__main__":
    main()

"""`write_stimuli`: the sequences to play in an experiment, and their table of events."""

import io
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from earspan.analyses.neural.options import StimulusOptions
from earspan.errors import EarspanError, EarspanWarning
from earspan.inputs.audio.pool import Places, Pool, choose_pieces
from earspan.inputs.audio.splicing import join
from earspan.inputs.corpus.corpus import Corpus, load_corpus
from earspan.options import function_of
from earspan.results.storage import as_path, atomic, check_writable, write_table

POOL_SECONDS = 7200


@function_of(StimulusOptions)
def write_stimuli(options: StimulusOptions) -> Path:
    """Write a WAV file for each duration in each of two orders. Gives the path of `events.tsv`."""
    lengths = options.durations_by_ms
    stems = [f"segments_{ms:04d}ms_order{order}" for ms in lengths for order in (1, 2)]
    files = [
        as_path(options.out) / name for name in ["events.tsv", *(f"{stem}.wav" for stem in stems)]
    ]
    earlier = set(as_path(options.out).glob("segments_[0-9]*ms_order[12].wav")) - set(files)
    check_writable([*files, *earlier], overwrite=options.overwrite)

    corpus = load_corpus(options.audio, sample_rate=options.sample_rate)
    rates = Counter(recording.sample_rate for recording in corpus.recordings)
    rate = int(options.sample_rate or max(rates, key=rates.__getitem__, default=16_000))
    ramp, rng, tables = round(options.crossfade * rate), np.random.default_rng(options.seed), []
    pool = Pool(
        corpus.recordings,
        choose_pieces(corpus.recordings, POOL_SECONDS, options.seed),
        sample_rate=rate,
    )
    with closing(pool):
        notes, designs = corpus.left_out(pool.skipped), []
        for duration in lengths.values():
            length = round(duration * rate)
            centres = _apart(pool, int(options.seconds / duration + 1e-9), length, ramp, rng, notes)
            designs += [(length, centres, rng.permutation(len(centres))) for _ in range(2)]
        peak = max(np.abs(pool.read(c, length + ramp)).max() for length, c, _ in designs[::2])
        with atomic(*files) as (events, *drafts):
            for draft, (length, centres, order) in zip(drafts, designs, strict=True):
                segments = pool.read(centres[order], length + ramp) * min(0.99 / peak, 1)
                # A silent segment closes the loop, so that the sequence fades in and options.out.
                looped = join(np.concatenate([segments, 0 * segments[:1]])[None], ramp)[0]
                sequence = looped[: len(order) * length + ramp - ramp // 2]
                sequence[: ramp // 2] *= np.linspace(0, 1, ramp // 2)
                encoded = io.BytesIO()  # libsndfile could not report a full disk
                soundfile.write(encoded, sequence, rate, "PCM_24", format="WAV")
                draft.write_bytes(encoded.getbuffer())
                timing = {"onset": np.arange(len(order)) * length / rate, "duration": length / rate}
                tables.append(
                    pd.DataFrame(timing | {"stim_file": draft.name, "segment": order})
                    .join(_sources(corpus, pool, centres[order] - length // 2))
                    .assign(crossfade=ramp / rate)
                )
            write_table(pd.concat(tables), events, digits=10)
    for stale in earlier:  # they are in no table now, so they must not be played
        stale.unlink()
    for note in notes:
        warnings.warn(note, EarspanWarning, stacklevel=3)
    return files[0]


def _apart(
    pool: Pool, count: int, length: int, ramp: int, rng: np.random.Generator, notes: list[str]
) -> Places:
    """The centres of excerpts that share only their ramps, since shared sound would correlate."""
    fits, spare = np.divmod((pool.lengths - ramp - 1).clip(min=0), length)
    if fits.sum() < count:
        problem = (
            f"Too little audio: a sequence needs {count} excerpts of "
            f"{length / pool.sample_rate:.3g} s, and the recordings hold {fits.sum()}. Give "
            "more or longer ones, or fewer seconds."
        )
        raise EarspanError(" ".join([problem, *notes]))
    firsts = pool.starts + rng.integers(spare + 1) + (length + ramp) // 2
    drawn = rng.choice(fits.sum(), count, replace=False)
    piece = fits.cumsum().searchsorted(drawn, side="right")
    return firsts[piece] + (drawn - (fits.cumsum() - fits)[piece]) * length


def _sources(corpus: Corpus, pool: Pool, onsets: Places) -> pd.DataFrame:
    rows = []
    for onset, index in zip(
        onsets, pool.starts.searchsorted(onsets, side="right") - 1, strict=True
    ):
        number, start, _ = pool.pieces[index]
        seconds = (
            start / corpus.recordings[number].sample_rate
            + (onset - pool.starts[index]) / pool.sample_rate
        )
        rows.append((corpus.relative_path(number).as_posix(), seconds))
    return pd.DataFrame(rows, columns=["source", "source_onset"])

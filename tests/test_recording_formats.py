"""The same recordings, as each kind of laboratory stores them."""

import hdf5storage
import mne
import numpy as np
import pandas as pd
import pytest
from listeners import heard, noisy
from scipy.io import savemat
from test_recordings import write

import earspan
from earspan import EarspanError
from earspan.analyses.neural.options import FitOptions
from earspan.analyses.neural.reading.events import read_events
from earspan.analyses.neural.reading.experiment import read_experiment

NAMES = ["A1", "A2", "A3"]
mne.set_log_level("ERROR")


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return write(tmp_path_factory.mktemp("stimuli"), durations=[0.1, 0.5], seconds=10)


@pytest.fixture(scope="module")
def arrays(events):
    """By stem, in the order of their triggers."""
    clean = heard(events, [0.05, 0.1, 0.2], [3] * 3, [0.02] * 3)
    return {s: x[:, :1000] for s, x in noisy(clean, 0.8, np.random.default_rng(0), 2).items()}


def read(*given, **options):
    return read_experiment(FitOptions(*given, **options))


def assert_holds(experiment, arrays):
    """Each repetition's mean is of no account."""
    for found, expected in zip(experiment.recordings[0].values(), arrays.values(), strict=True):
        assert (found.sample_rate, found.start) == pytest.approx((100, 0), abs=1e-6)
        own = found.values[:, :1000, : expected.shape[2]]
        centred = [x - np.nanmean(x, 1, keepdims=True) for x in (own, expected)]
        np.testing.assert_allclose(*centred, atol=1e-4)


def cells(parts):
    cell = np.empty((1, len(parts)), object)
    for index, part in enumerate(parts):
        cell[0, index] = part
    return cell


def save_73(file, variables):
    hdf5storage.savemat(str(file), variables, store_python_metadata=False, appendmat=False)


def fieldtrip(trials, **more):
    times = [np.arange(-50, 1000)[None] / 100] * len(trials)
    padded = [np.pad(each.T, ((0, 0), (50, 0))) for each in trials]
    return {"trial": cells(padded), "time": cells(times), "label": cells(NAMES).T, **more}


@pytest.mark.parametrize("save", [savemat, save_73], ids=["v7", "v7.3"])
def test_matlab_arrays_cells_and_fieldtrip_trials(save, events, arrays, tmp_path):
    forms = {
        "array": lambda x: {"fs": 100.0, "data": x},
        "cells": lambda x: {"trials": cells(list(x)), "label": cells(NAMES)},
        "trials": lambda x: {"data": fieldtrip(x)},
    }
    for form, variables in forms.items():
        (tmp_path / form).mkdir()
        for stem, each in arrays.items():
            save(tmp_path / form / f"{stem.upper()}.MAT", variables(each))
        assert_holds(read(events, tmp_path / form, rate=100), arrays)
    save(tmp_path / "all.mat", arrays)
    assert_holds(read(events, tmp_path / "all.mat", rate=100), arrays)

    trials = [each[repetition] for repetition in range(2) for each in arrays.values()]
    info = np.column_stack([[1.0, 2, 3, 4] * 2, np.arange(8)])
    save(tmp_path / "session.mat", {"data": fieldtrip(trials, trialinfo=info)})
    session = read(events, tmp_path / "session.mat")
    assert_holds(session, arrays)
    assert session.channels == NAMES


def toolbox(events, arrays, channels):
    sequences = read_events(events).sequences
    orders = np.array([(1000 + 7 * x.segments[None],) for x in sequences], [("order", object)])
    info = {
        "segs": np.array([[100.0, 100, 500, 500]]),
        "orders": np.array([[1.0, 2, 1, 2]]),
        "segorder": orders[None],
        "scramstim_dur": 10.0,
        "sourcestim_dur": 0.5,
        "rampwin": "hann",
        "rampdur": 0.002,
    }
    values = np.stack(list(arrays.values())).transpose(2, 0, 3, 1)[:, :, channels]
    padded = np.pad(values, ((100, 400), (0, 0), (0, 0), (0, 0)))
    return {"D": padded, "t": np.arange(-100, 1400)[None] / 100, "S": info}


@pytest.mark.parametrize("save", [savemat, save_73], ids=["v7", "v7.3"])
def test_the_toolboxs_file_gives_the_fit_of_the_same_arrays(save, events, arrays, tmp_path):
    save(tmp_path / "lab.mat", toolbox(events, arrays, [0, 1, 2]) | {"chnames": cells(NAMES)})
    options = {"resamples": 0, "progress": False}
    theirs = earspan.fit_recordings(tmp_path / "lab.mat", **options)
    ours = earspan.fit_recordings(events, arrays, rate=100, **options)
    assert theirs.to_dataframe().name.tolist() == NAMES
    assert theirs.curves(0, natural=True).correlation.max() > 0.5
    np.testing.assert_allclose(theirs.table().width_ms, ours.table().width_ms, rtol=0.01)

    save(tmp_path / "one.mat", toolbox(events, arrays, [1]))
    assert_holds(read(tmp_path / "one.mat"), {s: x[..., 1:2] for s, x in arrays.items()})
    wrong = toolbox(events, arrays, [1])
    save(tmp_path / "wrong.mat", wrong | {"D": wrong["D"].swapaxes(1, 3)})
    with pytest.raises(EarspanError, match="time x stimulus x channel x repetition"):
        read(tmp_path / "wrong.mat")


@pytest.fixture
def raw(arrays):
    """Two runs through the sequences with pauses, with a trigger and an eye's channel."""
    parts, trigger = [], np.eye(1100, 1, -50)
    for repetition in range(2):
        for code, each in enumerate(arrays.values(), start=1):
            brain = np.pad(each[repetition], ((50, 50), (0, 0)))
            parts.append(np.hstack([brain, code * trigger, brain[:, :1]]))
    info = mne.create_info([*NAMES, "STI", "eye"], 100, ["ecog"] * 3 + ["stim", "eog"])
    return mne.io.RawArray(np.vstack(parts).T, info, first_samp=1234)


def test_a_continuous_recording_by_triggers_annotations_or_epochs(events, arrays, raw, tmp_path):
    by_trigger = read(events, raw)
    assert_holds(by_trigger, arrays)
    assert all(np.isnan(each.values[..., 3:]).all() for each in by_trigger.recordings[0].values())
    raw.save(tmp_path / "session_raw.fif")
    assert_holds(read(events, tmp_path / "session_raw.fif"), arrays)
    assert_holds(read(events, [raw.copy().crop(0, 43.99), raw.copy().crop(44)]), arrays)

    found = mne.find_events(raw)
    epochs = mne.Epochs(
        raw, found, {s: n for n, s in enumerate(arrays, 1)}, -0.2, 10, baseline=None
    )
    assert_holds(read(events, epochs), arrays)
    assert_holds(read(events, {stem: epochs[stem] for stem in arrays}), arrays)

    names = [f"stimuli/{stem}.wav" for stem in arrays] * 2
    raw.set_annotations(
        mne.Annotations([*(0.5 + 11 * np.arange(8)), 3.5], 1, [*names, "BAD_spike"])
    )
    spoiled = {stem: each.copy() for stem, each in arrays.items()}
    next(iter(spoiled.values()))[0, 300:400] = np.nan
    assert_holds(read(events, raw), spoiled)  # both kinds of marker
    assert_holds(read(events, raw.copy().drop_channels("STI")), spoiled)
    with pytest.raises(EarspanError, match=r"no response to segments_0100ms_order1.* trigger, 1"):
        read(events, raw.copy().drop_channels("STI").set_annotations(mne.Annotations(1, 1, "tone")))
    with pytest.raises(EarspanError, match="is at 100 Hz, not at rate=200"):
        read(events, epochs, rate=200)


def test_a_take_that_was_stopped_is_named_and_so_is_no_trigger_an_electrode(events, raw):
    stopped = raw.copy().set_annotations(mne.Annotations(5, 1, "segments_0100ms_order1"))
    with pytest.raises(EarspanError, match=r"only 4\.5 s into segments_0100ms_order1"):
        read(events, stopped)
    raw.rename_channels({"A2": "EKG1", "A3": "Michael3"})
    (response, *_) = read(events, raw, start=-0.03).recordings[0].values()
    assert np.isnan(response.values[0, 0]).tolist() == [False, True, False, True, True]


def test_each_subject_may_come_as_a_recording_of_their_own(events, arrays, raw):
    other = {stem: each[..., :2].repeat(2, axis=1) for stem, each in arrays.items()}
    info = mne.create_info(["B1", "B2"], 200, "seeg")
    epochs = {stem: mne.EpochsArray(each.mT, info) for stem, each in other.items()}
    job = {"subjects": ["x", "y"], "resamples": 0, "progress": False}
    table = earspan.fit_recordings(events, [raw, epochs], **job).to_dataframe()
    assert table.subject.tolist() == [*"xxxxxyy"]
    np.testing.assert_allclose(table.width_ms[5:], table.width_ms[:2], rtol=0.1)
    both = read([toolbox(events, arrays, [0]), toolbox(events, arrays, [1, 2])])
    assert both.subjects == ["1", "2", "2"]


def test_spike_times_from_lists_or_a_table(events, arrays, tmp_path):
    spikes = {
        stem: [[np.array([0.001, 0.003, 9.0]), np.array([])], [[0.012], [5]]] for stem in arrays
    }
    rows = [
        (f"{stem}.wav", repetition, f"unit {unit}", time)
        for stem, repetitions in spikes.items()
        for repetition, units in enumerate(repetitions)
        for unit, times in enumerate(units)
        for time in times
    ]
    table = pd.DataFrame(rows, columns=["stim_file", "repetition", "unit", "time"])
    table.to_csv(tmp_path / "spikes.csv", sep=";", decimal=",", index=False)
    for given in (spikes, table, tmp_path / "spikes.csv"):
        response = next(iter(read(events, given).recordings[0].values()))
        counts = response.values - np.median(response.values, axis=1, keepdims=True)
        assert (response.sample_rate, response.start) == (200, 0.0025)
        assert np.argwhere(counts > 0.5).tolist() == [
            [0, 0, 0],
            [0, 1800, 0],
            [1, 2, 0],
            [1, 1000, 1],
        ]
    with pytest.raises(EarspanError, match="Give times in seconds"):
        read(events, table.assign(time=1000 * table.time))


def test_high_gamma_is_the_envelope_of_its_band_alone(events, arrays):
    time = np.arange(10_000) / 1000
    level = 2 + np.sin(2 * np.pi * 3 * time)
    hum = 50 * np.sin(2 * np.pi * 8 * time) + 5 * np.sin(2 * np.pi * 120 * time)
    voltage = {stem: (level * np.sin(2 * np.pi * 90 * time) + hum)[:, None] for stem in arrays}
    response = next(iter(read(events, voltage, rate=1000, high_gamma=True).recordings[0].values()))
    found, expected = (
        response.values[0, 400:-400, 0],
        np.sin(2 * np.pi * 3 * response.times[400:-400]),
    )
    np.testing.assert_allclose(found - found.mean(), expected, atol=0.06)
    with pytest.raises(EarspanError, match="300 Hz or more"):
        read(events, arrays, rate=100, high_gamma=True)


def test_axes_in_another_order_are_refused_or_named(events):
    clean = heard(events, np.geomspace(0.04, 0.4, 8), [3] * 8, [0.02] * 8)
    right = {s: x[:, :1000] for s, x in noisy(clean, 0.3, np.random.default_rng(0), 3).items()}
    for order, message in [((2, 1, 0), "differ as channels do"), ((0, 2, 1), "give axes")]:
        turned = {stem: each.transpose(order) for stem, each in right.items()}
        with pytest.raises(EarspanError, match=message):
            read(events, turned, rate=100)
        axes = np.array(["repetition", "time", "channel"])[list(order)]
        assert_holds(read(events, turned, rate=100, axes=axes), right)
    stored = toolbox(events, right, list(range(8)))
    with pytest.raises(EarspanError, match="differ as channels do"):
        read(stored | {"D": stored["D"].swapaxes(2, 3)})
    assert_holds(
        read(stored | {"D": stored["D"].swapaxes(2, 3)}, axes=["time", "repetition", "channel"]),
        right,
    )
    square = noisy({s: x[:1000, ::2] for s, x in clean.items()}, 0.3, np.random.default_rng(0), 6)
    with pytest.raises(EarspanError, match="differ as channels do"):
        read(events, {stem: each.T for stem, each in square.items()}, rate=100)
    many = noisy({s: x[:1000, :2] for s, x in clean.items()}, 0.3, np.random.default_rng(0), 20)
    assert_holds(read(events, many, rate=100), many)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_events_saved_by_a_spreadsheet_read_the_same(events, encoding, tmp_path):
    table = pd.read_csv(events, sep="\t").sample(frac=1, random_state=0).rename(columns=str.upper)
    text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "events.csv").write_text(f"Subject 4\r\n\r\n{text};;;\r\n", encoding, newline="")
    np.testing.assert_equal(read_events(tmp_path / "events.csv"), read_events(events))
    table[1:].to_csv(tmp_path / "short.csv", index=False)
    with pytest.raises(EarspanError, match="Keep every row"):
        read_events(tmp_path / "short.csv")

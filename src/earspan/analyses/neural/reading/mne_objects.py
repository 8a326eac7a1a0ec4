"""MNE's Raw, Epochs and Evoked objects, and the files that MNE reads."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from earspan.analyses.neural.reading.names import stands_for
from earspan.analyses.neural.sequences import MOST_CLOCK_ERROR, Response, Sequence
from earspan.errors import EarspanError, extra

BRAIN_TYPES = ("ecog", "seeg", "dbs", "eeg", "csd", "mag", "grad", "hbo", "hbr")
# An EDF file has no types, so MNE calls all its channels EEG.
OTHER_NAMES = re.compile(
    r"(?i)(pol |eeg )?([hv]?eog|e[ck]g|emg|trig(ger)?|sti|status|audio|sound|mic|photo(diode)?)"
    r"(?![a-z])"
)
SAME_ONSET = 0.25  # seconds, within which a trigger and an annotation mark one onset
SUFFIXES = (".fif", ".gz", ".edf", ".bdf", ".gdf", ".vhdr", ".set", ".cnt", ".con", ".sqd")


def is_mne(value: object) -> bool:
    return hasattr(value, "get_data") and hasattr(value, "info")


def read_file(path: Path) -> Any:
    with extra("mne"):
        import mne

    is_epochs = path.name.lower().removesuffix(".gz").endswith("epo.fif")
    try:
        return (mne.read_epochs if is_epochs else mne.io.read_raw)(path, verbose="error")
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise EarspanError(f"MNE cannot read {path}: {error}") from error


def whole(recording: Any, start: int = 0, stop: int | None = None) -> Response:
    """Bad spans, and channels that are bad or no brain, become NaN. Epochs are repetitions."""
    if _is_raw(recording):
        span = {"start": start, "stop": stop, "reject_by_annotation": "NaN"}
        values = recording.get_data(**span, verbose="error")
    else:
        values = recording.get_data()
    # Where no channel is typed as brain, as with MNE's default of misc, the types say nothing.
    types = np.array(recording.get_channel_types())
    brain = np.isin(types, BRAIN_TYPES)
    other = ~brain if brain.any() else types != "misc"
    other |= [bool(OTHER_NAMES.match(name)) for name in recording.ch_names]
    bad = np.isin(recording.ch_names, recording.info.get("bads", [])) | other
    values = np.where(bad, np.nan, np.swapaxes(values, -1, -2))
    by_repetition = values if values.ndim == 3 else values[None]
    sample_rate, first = float(recording.info["sfreq"]), float(recording.times[0])
    return Response(by_repetition, sample_rate, first, list(recording.ch_names))


class Session:
    """One Raw or Epochs object that holds many sequences."""

    def __init__(self, recording: Any, sequences: list[Sequence], start: float) -> None:
        """In a Raw, `start` is the time of each marker from its sound's onset."""
        self.recording, self.start = recording, start
        self.subject = (recording.info.get("subject_info") or {}).get("his_id")
        if _is_raw(recording):
            self.markers = _markers(recording)
            self.onsets = _onsets(self.markers, sequences, recording.info["sfreq"])
        elif hasattr(recording, "event_id"):
            recording = self.recording = recording.copy().drop_bad(verbose="error")
            names = {code: name for name, code in recording.event_id.items()}
            self.markers = list(enumerate(names[code] for code in recording.events[:, 2]))
        else:
            raise EarspanError("An Evoked object holds one sequence. Give a dict of them.")

    @property
    def labels(self) -> list[str]:
        return [label for _, label in self.markers]

    def responses(self, sequence: Sequence) -> Iterator[Response]:
        """One for each time that it was played."""
        recording = self.recording
        if not _is_raw(recording):
            places = (place for place, label in self.markers if stands_for(label, sequence))
            yield from (whole(recording[[index]]) for index in places)
            return
        seconds = sequence.seconds * (1 + MOST_CLOCK_ERROR) - min(self.start, 0)
        length = round(seconds * recording.info["sfreq"])
        for place, played in self.onsets:
            if played.name == sequence.name and place < recording.n_times:
                stop = min(place + length, recording.n_times)
                yield whole(recording, place, stop)._replace(start=self.start)


def _onsets(
    markers: list[tuple[int, str]], sequences: list[Sequence], sample_rate: float
) -> list[tuple[int, Sequence]]:
    """The sample at which each presentation begins, and its sequence."""
    known = [(at, each) for at, label in markers for each in sequences if stands_for(label, each)]
    onsets: list[tuple[int, Sequence]] = []
    for place, sequence in sorted(known, key=lambda pair: pair[0]):
        if onsets:
            gap, earlier = (place - onsets[-1][0]) / sample_rate, onsets[-1][1]
            if gap < SAME_ONSET and earlier is sequence:
                continue
            if gap < earlier.seconds * (1 - MOST_CLOCK_ERROR):
                raise EarspanError(
                    f"{sequence.name} is marked at {place / sample_rate:.1f} s, only {gap:.1f} s "
                    f"into {earlier.name}. Remove the marker of a take that was stopped, or one "
                    "that stands for something else."
                )
        onsets.append((place, sequence))
    return onsets


def _is_raw(recording: Any) -> bool:
    return hasattr(recording, "first_samp")


def _markers(raw: Any) -> list[tuple[int, str]]:
    """The sample and the label of every annotation and trigger."""
    import mne

    seconds = raw.annotations.onset - raw.first_time
    samples = np.round(seconds * raw.info["sfreq"]).astype(int).tolist()
    markers = list(zip(samples, map(str, raw.annotations.description), strict=True))
    if "stim" in raw.get_channel_types():
        events = mne.find_events(raw, initial_event=True, shortest_event=1, verbose="error")
        markers += [(int(sample - raw.first_samp), str(code)) for sample, _, code in events]
    return markers

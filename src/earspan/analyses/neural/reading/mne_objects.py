"""MNE's Raw, Epochs and Evoked objects, and the files that MNE reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from earspan.analyses.neural.reading.names import stands_for
from earspan.analyses.neural.sequences import MOST_CLOCK_ERROR, Response, Sequence
from earspan.errors import EarspanError, extra

BRAIN_TYPES = ("ecog", "seeg", "dbs", "eeg", "csd", "mag", "grad", "hbo", "hbr")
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
    other = ~brain if brain.any() else types == "stim"
    bad = np.isin(recording.ch_names, recording.info.get("bads", [])) | other
    values = np.where(bad, np.nan, np.swapaxes(values, -1, -2))
    by_repetition = values if values.ndim == 3 else values[None]
    sample_rate, first = float(recording.info["sfreq"]), float(recording.times[0])
    return Response(by_repetition, sample_rate, first, list(recording.ch_names))


class Session:
    """One Raw or Epochs object that holds many sequences."""

    def __init__(self, recording: Any) -> None:
        self.recording = recording
        if _is_raw(recording):
            self.markers = _markers(recording)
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
        places = [place for place, label in self.markers if stands_for(label, sequence)]
        if not _is_raw(recording):
            yield from (whole(recording[[index]]) for index in places)
            return
        length = round(sequence.seconds * (1 + MOST_CLOCK_ERROR) * recording.info["sfreq"])
        # A trigger and an annotation may mark one onset, and some systems mark every segment.
        free_from = 0.0
        for place in sorted(places):
            if free_from <= place < recording.n_times:
                yield whole(recording, place, min(place + length, recording.n_times))
                free_from = place + length * (1 - 2 * MOST_CLOCK_ERROR)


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

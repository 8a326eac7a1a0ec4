"""The `D`, `t` and `S` of the MATLAB toolbox of Norman-Haignere et al. (2022)."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.sequences import Response, Sequence, Stimuli
from earspan.errors import EarspanError
from earspan.inputs.arrays import plain_matlab

FIELDS = ("segs", "orders", "segorder", "scramstim_dur", "sourcestim_dur")
D_FORM = "time x stimulus x channel x repetition"
D_AXES = ("time", "channel", "repetition")
ROUNDED = 0.03  # by which `segs` may be off, as 31 is for 31.25


def read_toolbox(
    name: str, variables: Any, axes: tuple[str, ...]
) -> tuple[Stimuli, Callable[[Sequence], Response], list[str]]:
    """The stimuli, a function from a sequence to its response, and notes.

    `axes` are those of D, but for its second.
    """
    if not isinstance(variables, Mapping) or not {"D", "t", "S"} <= set(variables):
        raise EarspanError(
            f"{name} must hold the toolbox's D, t and S. Other data need two arguments: the "
            "events.tsv of the stimuli, and the responses."
        )
    info = variables["S"] if isinstance(variables["S"], Mapping) else plain_matlab(variables["S"])
    if lacking := [each for each in FIELDS if not isinstance(info, Mapping) or each not in info]:
        raise EarspanError(f"In {name}, S lacks the fields {', '.join(lacking)}.")
    sequences = _sequences(name, info)
    times = np.ravel(variables["t"]).astype(float)
    values: NDArray[Any] = np.asarray(variables["D"])
    values = values.reshape(values.shape + (1,) * (4 - values.ndim))  # as MATLAB drops them
    if values.ndim == 4:
        places = dict(zip(axes, (0, 2, 3), strict=True))
        values = values.transpose(places["time"], 1, places["channel"], places["repetition"])
    wanted = (len(times), len(sequences))
    if values.ndim != 4 or values.shape[:2] != wanted or values.dtype.kind not in "fiub":
        raise EarspanError(
            f"In {name}, D is {values.dtype} {values.shape}. It must be real numbers as {D_FORM}, "
            f"with the {wanted[0]} times of t and the {wanted[1]} stimuli of S."
        )
    step = (times[-1] - times[0]) / max(len(times) - 1, 1)
    even = times[0] + step * np.arange(len(times))
    if not (0 < step <= 0.1 and np.allclose(times, even, rtol=0, atol=step / 4)):
        raise EarspanError(f"In {name}, t must be evenly spaced seconds, at 10 Hz or more.")
    channels = _names(variables.get("chnames", info.get("chnames")), np.size(values, 2))
    columns = {sequence.name: column for column, sequence in enumerate(sequences)}

    def read(sequence: Sequence) -> Response:
        own = np.moveaxis(values[:, columns[sequence.name]], -1, 0)
        return Response(own, float(1 / step), float(times[0]), channels)

    crossfade, notes = _crossfade(name, info)
    return Stimuli(sequences, crossfade), read, notes


def _sequences(name: str, info: Mapping[str, Any]) -> list[Sequence]:
    stated, numbers = np.ravel(info["segs"]) / 1000, np.ravel(info["orders"])
    seconds, source_seconds = (float(np.ravel(info[each])[0]) for each in FIELDS[3:])
    given = info["segorder"]
    given = plain_matlab(given) if isinstance(given, np.ndarray) else given
    entries = given if isinstance(given, list) else [given]
    orders = [np.ravel(each["order"]) for each in entries if "order" in each]
    if not len(stated) == len(numbers) == len(orders):
        raise EarspanError(
            f"In {name}, S.segs, S.orders and S.segorder(i).order must be as many as the stimuli."
        )
    names = _names(info.get("sources"), round(seconds / source_seconds))
    names = names if names and len(set(names)) == len(names) else None
    sequences = []
    for index, (nearly, order) in enumerate(zip(stated, orders, strict=True), start=1):
        duration = seconds / max(len(order), 1)
        in_source = source_seconds / duration
        whole = np.isclose(in_source, round(in_source)) and len(set(order)) == len(order)
        if not whole or abs(nearly / duration - 1) > ROUNDED:
            raise EarspanError(
                f"In {name}, stimulus {index} lists {len(order)} segments of {1000 * nearly:g} ms. "
                f"They must differ, fill S.scramstim_dur ({seconds:g} s), and divide "
                f"S.sourcestim_dur ({source_seconds:g} s) evenly."
            )
        ranks = order.argsort().argsort()
        source, place = np.divmod(ranks, round(in_source))
        sources = np.array(names)[source] if names else (source + 1).astype(str)
        sequences.append(
            Sequence(f"stimulus {index}", duration, ranks.astype(float), sources, place * duration)
        )
    return sequences


def _crossfade(name: str, info: Mapping[str, Any]) -> tuple[float, list[str]]:
    window = str(info.get("rampwin", "hann")).lower()
    if window not in ("hann", "none"):
        raise EarspanError(f"In {name}, S.rampwin must be hann or none, not '{window}'.")
    if window == "none":
        return 0.0, []
    if not np.size(info.get("rampdur", [])):
        return 0.0, ["S has no rampdur, so segments are taken to be joined without ramps."]
    seconds = float(np.ravel(info["rampdur"])[0])
    if not 0 <= seconds <= 1:
        raise EarspanError(f"In {name}, S.rampdur must be in seconds, up to 1, not {seconds:g}.")
    return seconds, []


def _names(given: Any, count: int) -> list[str] | None:
    """Of text or numbers, if there is one for each of `count` things."""
    plain = [] if given is None else given if isinstance(given, list) else plain_matlab(given)
    entries = plain if isinstance(plain, list) else np.ravel(plain).tolist()
    names = [each for entry in entries for each in np.ravel(entry).tolist()]
    texts = [f"{each:g}" if isinstance(each, float) else str(each) for each in names]
    return texts if len(texts) == count else None

"""Which sequence a key, a file's name, a marker or a trigger code stands for."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from earspan.analyses.neural.sequences import Sequence
from earspan.errors import EarspanError


def stands_for(label: object, sequence: Sequence) -> bool:
    """By name in any case, with or without folders and .wav, or by trigger code, as in "S 12"."""
    last = PureWindowsPath(str(label).strip()).name.lower()
    if code := re.fullmatch(r"s? *(\d+)(\.0)?", last):
        return int(code[1]) == sequence.trigger or last == sequence.name.lower()
    # A MATLAB variable cannot have a point in its name.
    return last.removesuffix(".wav").replace(".", "_") == sequence.name.lower().replace(".", "_")


def no_response(sequence: Sequence, labels: Iterable[object]) -> EarspanError:
    code = f" or its trigger, {sequence.trigger}" if sequence.trigger else ""
    found = [str(label) for label in dict.fromkeys(labels)]
    return EarspanError(
        f"There is no response to {sequence.name}. None of {found[:4]} or the rest has that "
        f"name{code}. If it was never played, take its rows out of the events."
    )

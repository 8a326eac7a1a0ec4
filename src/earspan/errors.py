"""What earspan raises and warns with, and the checks of arguments that lead to it."""

import math
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

SEEDS = (0, 2**32 - 1)
SAMPLE_RATES = (100, 1_000_000)


class EarspanError(Exception):
    """A fault that the user can mend. The message names the cause and the way out."""


class UnusableError(EarspanError):
    """One recording or layer cannot be used, and the rest can. The message is a short reason."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `measure_windows`. Its `result` holds what had been measured by then."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result


class EarspanWarning(UserWarning):
    """Something to know before relying on a result. The result's notes hold it too."""


def as_tuple(values: Any) -> tuple[Any, ...] | None:
    """One value or many, as a tuple of plain Python values."""
    if values is None:
        return None
    values = values.tolist() if hasattr(values, "tolist") else values
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(values) if many else (values,)


def readable(name: object) -> str:
    """A file's name as text that can be saved, though its bytes may not be UTF-8."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def check_number(name: str, value: object, low: float, high: float, *, whole: bool = False) -> None:
    """Refuse anything but a number from `low` to `high`."""
    kind = Integral if whole else Real
    number = float(value) if isinstance(value, kind) and not isinstance(value, bool) else math.nan
    if not low <= number <= high:
        wanted = "a whole number" if whole else "a number"
        raise EarspanError(f"{name} must be {wanted} from {low:,} to {high:,}, not {value!r}.")


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise EarspanError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}.")


def check_seed(seed: object) -> None:
    check_number("seed", seed, *SEEDS, whole=True)


@contextmanager
def temporary_room(what: str) -> Iterator[None]:
    """Around writing to a temporary file."""
    try:
        yield
    except OSError as error:
        raise EarspanError(
            f"Cannot keep {what} in {tempfile.gettempdir()}: {error}. "
            "Set TMPDIR to a folder with more room."
        ) from error


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports that only an optional extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EarspanError(
            f"This needs {error.name}, from the {name} extra. Install it with: "
            f"pip install 'earspan[{name}]', or in a clone pip install '.[{name}]'"
        ) from error

"""What earspan raises and warns with."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class EarspanError(Exception):
    """A fault that the user can mend. The message names the cause and the way out."""


class EarspanWarning(UserWarning):
    """Something to know before relying on a result. The result's notes hold it too."""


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

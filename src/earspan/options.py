"""Options, declared once for a function and its command.

A frozen dataclass lists them, each with its default, the values that it takes and its help.
`function_of` gives a function that signature, and `cli.signatures` gives it to the command.
This module imports nothing heavy, so that `earspan --help` is quick.
"""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from earspan.errors import SAMPLE_RATES, SEEDS, EarspanError, as_tuple, check_choice, check_number

P = ParamSpec("P")
OptionsT = TypeVar("OptionsT", bound="Options")
ResultT = TypeVar("ResultT")


class Values:
    """What an option takes. This base takes anything, and is text on the command line."""

    @property
    def command_type(self) -> Any:
        return str

    def from_command(self, flag: str, typed: Any) -> Any:
        """The value for Python, from what was typed after `flag`."""
        return typed

    def checked(self, name: str, value: Any) -> Any:
        """The value in its plain form, or an error that says what is allowed."""
        return value


@dataclass(frozen=True)
class Number(Values):
    low: float
    high: float
    unit: str = ""
    whole: bool = False

    @property
    def command_type(self) -> Any:
        return int if self.whole else float

    def checked(self, name: str, value: Any) -> Any:
        label = f"{name} ({self.unit})" if self.unit else name
        check_number(label, value, self.low, self.high, whole=self.whole)
        return self.command_type(value)


@dataclass(frozen=True)
class Numbers(Values):
    """One number or several, as a tuple. On the command line they have commas between."""

    each: Number

    def from_command(self, flag: str, typed: str) -> Any:
        try:
            return [self.each.command_type(number) for number in typed.replace(",", " ").split()]
        except ValueError:
            problem = f"{flag} takes numbers with commas between, not '{typed}'."
            raise EarspanError(problem) from None

    def checked(self, name: str, value: Any) -> Any:
        return tuple(self.each.checked(f"Each of {name}", each) for each in as_tuple(value) or ())


class Names(Values):
    """One name or several, as a tuple. On the command line the option may also be repeated."""

    command_type: Any = list[str]

    def from_command(self, flag: str, typed: list[str]) -> Any:
        return [name.strip() for each in typed for name in each.split(",") if name.strip()] or None

    def checked(self, name: str, value: Any) -> Any:
        return as_tuple(value)


@dataclass(frozen=True)
class Choice(Values):
    allowed: tuple[str, ...]

    def checked(self, name: str, value: Any) -> Any:
        check_choice(name, value, self.allowed)
        return value


class Flag(Values):
    command_type: Any = bool

    def checked(self, name: str, value: Any) -> Any:
        return bool(value)


class File(Values):
    command_type: Any = Path


class Files(Values):
    command_type: Any = list[Path]


def option(
    default: Any, values: Values, help: str, *, command: bool = True, setting: bool = True
) -> Any:
    """Declare a field of `Options`.

    Without `command` it is for Python only. Without `setting` it cannot change a number, as a
    progress bar cannot, and so is left out of `Options.settings`.
    """
    metadata = {"values": values, "help": help, "command": command, "setting": setting}
    return field(default=default, metadata=metadata)


def argument(values: Values, help: str, default: Any = MISSING) -> Any:
    """Declare an input, such as the model or the audio."""
    return option(default, values, help, setting=False)


@dataclass(frozen=True)
class Options:
    """Checks each field as it is made. A subclass adds the checks that involve several."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is not None or each.default is not None:
                checked = each.metadata["values"].checked(each.name, value)
                object.__setattr__(self, each.name, checked)

    def settings(self) -> dict[str, Any]:
        """The options that shape a result, which it records."""
        chosen = (each.name for each in fields(self) if each.metadata["setting"])
        return {name: getattr(self, name) for name in chosen}


def function_of(
    declared: Callable[P, OptionsT],
) -> Callable[[Callable[[OptionsT], ResultT]], Callable[P, ResultT]]:
    """Turn a function of one `Options` into a function of its fields, with their types and help."""

    def decorate(run: Callable[[OptionsT], ResultT]) -> Callable[P, ResultT]:
        returned = inspect.signature(run).return_annotation
        signature = inspect.signature(declared).replace(return_annotation=returned)

        @wraps(run)
        def function(*arguments: P.args, **keywords: P.kwargs) -> ResultT:
            return run(declared(*arguments, **keywords))

        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__doc__ = f"{inspect.getdoc(run)}\n\nArgs:\n{_described(declared)}"
        return function

    return decorate


def _described(declared: Any) -> str:
    lines = (f"{each.name}: {each.metadata['help']}" for each in fields(declared))
    indents: Any = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    return "\n".join(textwrap.fill(line, 96, **indents) for line in lines)


# Options that several analyses have.

STRETCH = Numbers(Number(0.25, 4, "a duration factor: 1.2 is slower"))


def stretch_factors(asked: Any) -> tuple[float, ...]:
    """Natural speech, then each other stretch factor once."""
    others = sorted(set(as_tuple(asked) or ()) - {1.0})
    if len(others) > 11:
        raise EarspanError(f"At most 11 stretch factors fit one run, not {len(others)}.")
    return (1.0, *others)


def model_argument() -> Any:
    return argument(Values(), "From `load_model` or `wrap`, or a name that `load_model` takes.")


def audio_argument(default: Any = MISSING) -> Any:
    help = "Files, folders and manifests. In Python, also arrays, a dataset or a corpus."
    return argument(Files(), help, default)


def sample_rate_option() -> Any:
    values, help = Number(*SAMPLE_RATES), "The rate of arrays, in Hz. Files state their own."
    return option(None, values, help, command=False, setting=False)


def layers_option(remark: str = "") -> Any:
    help = (
        "Names or globs, with :input, [0:64] or :head0 after one for a part of it. By default the "
        f"model's main layers, or what it returns. {remark}"
    )
    return option(None, Names(), help.strip(), setting=False)


def alignments_option() -> Any:
    help = "TextGrid, CTM or TIMIT files, if they are not beside the audio."
    return option(None, File(), help, setting=False)


def dictionary_option() -> Any:
    return option(None, File(), "A pronouncing dictionary to take phones from.", setting=False)


def language_option() -> Any:
    help = (
        "Of the speech: a code such as de for Whisper, or deu for MMS. By default the model's own."
    )
    return option(None, Values(), help)


def seed_option(decides: str) -> Any:
    return option(0, Number(*SEEDS, whole=True), f"Decides {decides}.")


def device_option() -> Any:
    help = "Where the model runs, such as cpu, cuda:1 or mps."
    return option(None, Values(), help, setting=False)


def full_precision_option() -> Any:
    return option(False, Flag(), "Never run the model in bfloat16.")


def progress_option() -> Any:
    return option(True, Flag(), "Show progress.", setting=False)


def overwrite_option(help: str) -> Any:
    return option(False, Flag(), help, setting=False)

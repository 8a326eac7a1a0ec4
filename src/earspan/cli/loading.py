"""The options with which a command loads its model."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any

import earspan
from earspan.cli.output import notes_printed
from earspan.cli.signatures import Command, with_options
from earspan.errors import SAMPLE_RATES, EarspanError
from earspan.options import Names, Number, Options, Values, option

if TYPE_CHECKING:
    from earspan.models.model import Model


class NamedValues(Names):
    """NAME=VALUE, where a value is a number, true, false or else text."""

    def from_command(self, flag: str, typed: list[str]) -> Any:
        pairs = [each.partition("=") for each in super().from_command(flag, typed) or []]
        if wrong := [name for name, equals, _ in pairs if not equals]:
            raise EarspanError(f"{flag} takes NAME=VALUE, not '{wrong[0]}'.")
        return {name.strip(): _literal(value.strip()) for name, _, value in pairs}


class Readouts(Values):
    """NAME=LAYER@FILE, as often as it is given."""

    command_type: Any = list[str]

    def from_command(self, flag: str, typed: list[str]) -> Any:
        matches = {each: re.fullmatch(r"(.+?)=(.+?)@(.+)", each) for each in typed}
        if wrong := [each for each, match in matches.items() if not match]:
            raise EarspanError(f"{flag} takes NAME=LAYER@FILE, not '{wrong[0]}'.")
        return [match.groups() for match in matches.values() if match]


@dataclass(frozen=True)
class Loading(Options):
    _: KW_ONLY
    revision: str | None = option(None, Values(), "A commit, tag or branch of a Hugging Face id.")
    sample_rate: int | None = option(
        None, Number(*SAMPLE_RATES, whole=True), "The rate that an ONNX or TorchScript file takes."
    )
    inputs: dict[str, Any] | None = option(
        None, NamedValues(), "NAME=VALUE for each input that such a file takes beside the audio."
    )
    readout: list[tuple[str, ...]] | None = option(
        None,
        Readouts(),
        "NAME=LAYER@FILE adds the layer NAME: LAYER times the matrix [units, outputs] in a .npy or "
        ".safetensors file.",
    )


def with_loading(command: Command) -> Command:
    return with_options(Loading, "Loading the model")(command)


def taken_from(given: dict[str, Any]) -> dict[str, Any]:
    """Takes these options out of those that were typed, as keywords of `load`."""
    return {each.name: given.pop(each.name) for each in fields(Loading) if each.name in given}


def load(source: str, readout: Sequence[tuple[str, ...]] = (), **keywords: Any) -> "Model":
    with notes_printed():
        model = earspan.load_model(source, **keywords)
    for name, layer, file in readout:
        model = model.with_readout(name, layer, file)
    return model


def _literal(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)

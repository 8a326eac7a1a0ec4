"""A command's arguments and options, from the `Options` that its function takes."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, fields
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any

from typer import Argument, Option

from earspan.options import Flag, Numbers, Options

Command = Callable[..., None]


def with_options(declared: type[Options], panel: str | None = None) -> Callable[[Command], Command]:
    """Give a command the fields of `declared`, beside the parameters that it names itself.

    It gets them as keywords, in their form for Python. Those that were not typed are left out, so
    that the function's own defaults hold. A field that the command names itself is left to it.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        added = {
            each.name: each
            for each in fields(declared)
            if each.metadata["command"] and each.name not in own
        }

        @wraps(command)
        def run(**typed: Any) -> None:
            for name, declaration in added.items():
                if (value := typed.pop(name)) is not None:
                    typed[name] = declaration.metadata["values"].from_command(_flag(name), value)
            command(**typed)

        parameters = {name: _parameter(each, panel) for name, each in added.items()}
        parameters |= {
            name: each.replace(kind=each.KEYWORD_ONLY)
            for name, each in own.items()
            if each.kind != each.VAR_KEYWORD
        }
        # The function's inputs come first, in its order, and then the folder to write to.
        first = [each.name for each in fields(declared) if not each.kw_only and not panel]
        order = [name for name in dict.fromkeys([*first, "out", *parameters]) if name in parameters]
        signature = inspect.Signature([parameters[name] for name in order])
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
        return run

    return decorate


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _parameter(declaration: Field[Any], panel: str | None) -> Parameter:
    values, default = declaration.metadata["values"], declaration.default
    help = declaration.metadata["help"].replace("`", "")
    if panel or isinstance(values, Numbers):
        # The command must see whether these were typed, so their defaults are only shown.
        shown = ",".join(map(str, default)) if isinstance(default, tuple | range) else default
        help += "" if default is None else f" By default {shown}."
        default = None

    if declaration.kw_only or panel:
        lone_flag = isinstance(values, Flag) and not default
        names = [_flag(declaration.name)] if lone_flag else []
        typer_part = Option(*names, help=help, rich_help_panel=panel)
    else:
        typer_part = Argument(help=help)
    kind = values.command_type | None if default is None else values.command_type
    return Parameter(
        declaration.name,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if default is MISSING else default,
        annotation=Annotated[kind, typer_part],
    )

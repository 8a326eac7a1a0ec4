"""The command of any registered analysis: check, run, save and print."""

import inspect
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import earspan
from earspan.cli import arguments, loading
from earspan.cli.output import check_folder, deliver
from earspan.cli.signatures import Command
from earspan.registry import ANALYSES, load, name_of


def plain_command(kind: str) -> Command:
    """The command for an analysis that needs nothing of its own."""

    def of_files(out: arguments.Out, overwrite: arguments.Overwrite = False, **given: Any) -> None:
        check_before_work(kind, given, out, overwrite=overwrite)
        deliver(_function(kind)(**given), out, overwrite=overwrite)

    def of_model(
        model: arguments.ModelSource,
        out: arguments.Out,
        untrained: arguments.Untrained = False,
        overwrite: arguments.Overwrite = False,
        **given: Any,
    ) -> None:
        how = loading.taken_from(given)
        check_before_work(kind, given | {"model": model}, out, overwrite=overwrite)
        loaded = loading.load(model, untrained=untrained, seed=given.get("seed", 0), **how)
        deliver(_function(kind)(loaded, **given), out, overwrite=overwrite)

    declared = load(ANALYSES[kind].options or "")
    command = of_model if "model" in [each.name for each in fields(declared)] else of_files
    command.__doc__ = inspect.getdoc(declared)
    return command


def check_before_work(kind: str, given: dict[str, Any], out: Path, *, overwrite: bool) -> None:
    """Refuse bad options, and a folder that cannot take the result, before any model loads."""
    load(ANALYSES[kind].options or "")(**given)
    arguments.check_device(given.get("device"))
    check_folder(kind, out, overwrite=overwrite)


def attention(
    model: Annotated[str, Argument(help="A model, or .npy or .npz matrices, or their folder.")],
    out: arguments.Out,
    untrained: arguments.Untrained = False,
    overwrite: arguments.Overwrite = False,
    **given: Any,
) -> None:
    """Explain attention with decision trees, beside baselines and controls."""
    if given.get("audio") and not model.lower().endswith((".npy", ".npz")):
        plain_command("attention")(model, out, untrained, overwrite, **given)
        return
    if untrained or loading.taken_from(given):
        raise earspan.EarspanError("--untrained and the options of loading need a model and audio.")
    files = [model, *given.pop("audio", [])]
    check_before_work("attention", given | {"model": files}, out, overwrite=overwrite)
    deliver(earspan.explain_attention(files, **given), out, overwrite=overwrite)


def _function(kind: str) -> Any:
    return getattr(earspan, name_of(ANALYSES[kind].function))

"""The `earspan` command. Heavy imports wait until a command runs, so that help is quick."""

import logging
import os
import sys
import warnings
from contextlib import nullcontext
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

import earspan
from earspan.cli import (
    analyses,
    audit,
    corpora,
    loading,
    models,
    neural,
    recognisers,
    results,
    windows,
)
from earspan.cli.output import first_process
from earspan.cli.signatures import Command, with_options
from earspan.inputs.corpus.word_selection import WordSelection
from earspan.registry import ANALYSES, load
from earspan.results.storage import as_path, locked

# The analyses whose commands do more than `analyses.plain_command`, by kind.
OWN_COMMANDS: dict[str, Command] = {
    "windows": windows.windows,
    "attention": analyses.attention,
    "audit": audit.audit,
    "scores": recognisers.evaluate,
    "comparison": results.compare,
}
# The commands that are no registered analysis, by panel.
TOOLS: dict[str, list[Command]] = {
    "Models": [models.layers, models.demo],
    "Recognisers": [recognisers.train],
    "Brains": [neural.stimuli, neural.fit],
    "Results": [results.report],
    "Corpora": [corpora.align, corpora.download],
}
UNLOCKED = ("audit", "download", "report")  # these lock for themselves, or share their folders
Verbose = Annotated[bool, typer.Option("--verbose", help="Say why each choice was made.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _add(command: Command, name: str, panel: str) -> None:
    """Add a command, with `--verbose` after its own options."""

    @wraps(command)
    def run(*, verbose: bool, **given: Any) -> None:
        if verbose:
            logger = logging.getLogger("earspan")
            logger.setLevel(logging.INFO)
            logger.addHandler(logging.StreamHandler())
        holds_folder = given.get("out") and name not in UNLOCKED and first_process()
        try:
            with locked(as_path(given["out"])) if holds_folder else nullcontext():
                command(**given)
        except OSError as error:
            if error.filename is None:
                raise
            raise earspan.EarspanError(f"Cannot use {error.filename}: {error.strerror}.") from error

    flag = Parameter("verbose", Parameter.KEYWORD_ONLY, default=False, annotation=Verbose)
    own = signature(command)
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), flag])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"verbose": Verbose}
    app.command(name, rich_help_panel=panel)(run)


for kind, analysis in ANALYSES.items():
    if analysis.command and analysis.options:
        command = OWN_COMMANDS.get(kind) or analyses.plain_command(kind)
        command = with_options(load(analysis.options))(command)
        if kind == "windows":
            command = with_options(WordSelection, "Word-centred segments")(command)
        if "model" in signature(command).parameters:
            command = loading.with_loading(command)
        _add(command, analysis.command, analysis.panel)
for panel, tools in TOOLS.items():
    for tool in tools:
        _add(tool, tool.__name__, panel)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"earspan {earspan.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """See how a speech model uses time."""


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    warnings.simplefilter("ignore", earspan.EarspanWarning)  # commands print the notes
    try:
        app(prog_name="earspan")
    except earspan.EarspanError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: Out of memory. Ask for fewer layers, heads or channels in one run.")
    except SystemExit as ending:
        if ending.code == 130:  # typer's answer to Ctrl-C
            print("Stopped. `windows` and `train` resume if run again.", file=sys.stderr)
        raise

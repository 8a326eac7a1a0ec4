"""The `earspan` command. Heavy imports wait until a command runs, so that help is quick."""

import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

import earspan
from earspan.cli import analyses, corpora, recognisers, recordings, results, windows

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Models": [
        analyses.demo,
        windows.windows,
        analyses.attention,
        analyses.context,
        analyses.layers,
    ],
    "Recognisers": [recognisers.train, recognisers.evaluate],
    "Brains": [recordings.stimuli, recordings.recordings, recordings.fit],
    "Results": [results.compare, results.report],
    "Corpora": [corpora.durations, corpora.align, corpora.download],
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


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

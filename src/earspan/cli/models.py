"""The commands for a first look at a model."""

from pathlib import Path
from typing import Any

import earspan
from earspan.cli import arguments, loading
from earspan.cli.analyses import attention
from earspan.cli.output import check_folder
from earspan.cli.printing import print_table
from earspan.cli.windows import windows

DEMO_MODEL = "openai/whisper-tiny"
HOW_TO_NAME = """In --layers, a name may also be followed by:
  :input   for what goes into that module
  [0:64]   for those units alone
  :head0   for one of its heads, before they are mixed, or :head* for each"""


@loading.with_loading
def layers(model: arguments.ModelSource, **how: Any) -> None:
    """List the layers that fire and can be recorded."""
    table = earspan.list_layers(loading.load(model, **how))
    table["frame_ms"] = table.frame_ms.map("{:.4g}".format)
    table["default"] = table.default.map({True: "yes", False: ""})
    table["heads"] = table.heads.replace(0, "")
    print_table(table)
    print(f"\n{HOW_TO_NAME}")


def demo(out: arguments.Out = Path("earspan-demo"), overwrite: arguments.Overwrite = False) -> None:
    """Study whisper-tiny's windows and attention on the synthetic speech in the package."""
    speech = [Path(earspan.__file__).parent / "demo" / "synthetic-speech"]
    check_folder("attention", out / "attention", overwrite=overwrite)
    durations = (0.02, 0.04, 0.08, 0.16, 0.28, 0.56)  # each takes one small round
    windows(
        DEMO_MODEL,
        out,
        overwrite=overwrite,
        audio=speech,
        durations=durations,
        segments=90,
        stretch=1.5,
    )
    print()
    attention(
        DEMO_MODEL,
        out / "attention",
        overwrite=overwrite,
        audio=speech,
        heads=["2.2"],
        cells=10_000,
    )

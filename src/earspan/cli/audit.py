"""`earspan audit`, whose exit status tells a model that is over its budget from an error."""

import sys
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import earspan
from earspan.analyses.audit.options import AuditOptions
from earspan.cli import arguments, loading
from earspan.cli.output import check_folder, deliver
from earspan.results.storage import as_path, locked

FAILED, ERROR = 1, 2


def audit(
    model: arguments.ModelSource,
    out: Annotated[Path | None, Option(help="A folder to write to.")] = None,
    overwrite: arguments.Overwrite = False,
    **given: Any,
) -> None:
    """Find a model's exact look-ahead and history. Exits 1 over the budget, and 2 on an error."""
    try:
        how, out = loading.taken_from(given), out and as_path(out)
        AuditOptions(model, **given)
        arguments.check_device(given.get("device"))
        with locked(out) if out else nullcontext():
            if out:
                check_folder("audit", out, overwrite=overwrite)
            result = earspan.audit_streaming(loading.load(model, **how), **given)
            deliver(result, out, overwrite=overwrite)
    except earspan.EarspanError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise Exit(ERROR) from None
    except Exception:
        traceback.print_exc()
        raise Exit(ERROR) from None
    if not result.passes:
        raise Exit(FAILED)

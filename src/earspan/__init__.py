"""earspan shows how a speech model uses time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from earspan.errors import EarspanError, EarspanWarning

if TYPE_CHECKING:
    from earspan.models.layers import list_layers
    from earspan.models.loading import load_model
    from earspan.models.model import Model, wrap
    from earspan.report.page import write_report
    from earspan.windows.measure import measure_windows
    from earspan.windows.result import WindowsResult, load_result

__version__ = "0.1.0"
__all__ = [
    "EarspanError",
    "EarspanWarning",
    "Model",
    "WindowsResult",
    "list_layers",
    "load_model",
    "load_result",
    "measure_windows",
    "wrap",
    "write_report",
]

# Importing torch takes seconds, so each name is imported when it is first used.
_MODULES = {
    "Model": "models.model",
    "WindowsResult": "windows.result",
    "list_layers": "models.layers",
    "load_model": "models.loading",
    "load_result": "windows.result",
    "measure_windows": "windows.measure",
    "wrap": "models.model",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'earspan' has no attribute {name!r}")
    return getattr(import_module(f"earspan.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

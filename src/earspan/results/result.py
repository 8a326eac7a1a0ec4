"""What every result can do: give tables, print, plot and save."""

import json
import platform
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from earspan.errors import EarspanError, EarspanWarning
from earspan.registry import ANALYSES, load
from earspan.results.checksums import check_seal, sealed
from earspan.results.storage import StrPath, as_path, atomic, check_writable, locked, write_table
from earspan.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
SIGNIFICANT = 0.05  # the adjusted p under which a finding claims a difference
COMPRESSED_FROM = 10_000  # values in an array
COMPRESSED = {"zlib": True, "complevel": 1, "shuffle": True}
LIBRARIES = ("torch", "transformers", "numpy", "scipy", "av", "soxr", "xarray", "jiwer")


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """Every result has `to_dataframe()`, `summary()`, `plot()` and `dataset`, and these."""

    dataset: xr.Dataset

    kind: ClassVar[str]
    """Names the result in its file, and in the registry."""
    rows_file: ClassVar[str]
    """The CSV file of `to_dataframe`."""
    more_tables: ClassVar[tuple[str, ...]] = ("summary",)
    """The methods whose tables are saved too, under their names."""

    @classmethod
    def header(cls, notes: list[str]) -> dict[str, Any]:
        """The attributes that every dataset has."""
        versions = {"earspan": __version__, "python": platform.python_version()}
        return {
            "format_version": FORMAT_VERSION,
            "kind": cls.kind,
            "notes": json.dumps(notes),
            "versions": json.dumps(versions | {name: version(name) for name in LIBRARIES}),
        }

    @classmethod
    def of(
        cls, table: pd.DataFrame, notes: list[str], facts: dict[str, Any], **others: pd.DataFrame
    ) -> Self:
        """A result that is made of tables. Each of `others` has a dimension of its own."""
        columns = {
            f"{_prefix(dimension)}{name}": (_rows(dimension), np.array(column.tolist()))
            for dimension, each in ({"row": table} | others).items()
            for name, column in each.items()
        }
        return cls(xr.Dataset(columns, attrs=cls.header(notes) | facts))

    @classmethod
    def opened(cls, dataset: xr.Dataset) -> "Result":
        """The result in a saved dataset, with whatever an earlier version did not store."""
        return cls(dataset)

    def table(self, dimension: str = "row") -> pd.DataFrame:
        """One of the tables that were given to `of`."""
        return pd.DataFrame(
            {
                str(name).removeprefix(_prefix(dimension)): column.values
                for name, column in self.dataset.items()
                if column.dims == (_rows(dimension),)
            }
        )

    @classmethod
    def check_folder(cls, folder: StrPath, *, overwrite: bool) -> list[Path]:
        """The paths of result.nc and the tables, once it is sure that they may be written."""
        names = ["result.nc", cls.rows_file, *(f"{name}.csv" for name in cls.more_tables)]
        files = [as_path(folder) / name for name in names]
        if (kind := stored_attributes(folder).get("kind", cls.kind)) != cls.kind:
            raise EarspanError(f"{folder} holds a {kind} result. Choose another folder.")
        check_writable(files, overwrite=overwrite)
        return files

    @property
    def notes(self) -> list[str]:
        """What a reader must know before relying on the numbers."""
        return list(json.loads(self.dataset.attrs["notes"]))

    @abstractmethod
    def to_dataframe(self) -> pd.DataFrame: ...

    @abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @abstractmethod
    def finding(self) -> str:
        """What was found, in a sentence or two."""

    @abstractmethod
    def describe(self) -> str:
        """A sentence on what was measured."""

    @abstractmethod
    def readable_tables(self) -> list[pd.DataFrame]:
        """The summary as text, for the terminal and the report."""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that are saved, by the names of their files."""
        others = {f"{name}.csv": getattr(self, name)() for name in self.more_tables}
        return {self.rows_file: self.to_dataframe()} | others

    def other_files(self) -> dict[str, bytes | None]:
        """What is saved beside the tables, by name. None removes one that an earlier run left."""
        return {}

    def plot(self) -> "Figure":
        """The main figure, in matplotlib."""
        figure = load(ANALYSES[self.kind].figures).plot(self)
        load("report.drawing:panels_of")(figure)  # which hides any that are empty
        return figure

    def save(self, folder: StrPath, *, overwrite: bool = False) -> None:
        """Write `result.nc` and the tables, whole or not at all."""
        packing = {
            name: COMPRESSED
            for name, array in self.dataset.items()
            if array.dtype.kind in "fiub" and array.size > COMPRESSED_FROM
        }
        with locked(as_path(folder)):
            files = self.check_folder(folder, overwrite=overwrite)
            others = {as_path(folder) / name: each for name, each in self.other_files().items()}
            contents = {file: each for file, each in others.items() if each is not None}
            check_writable(list(contents), overwrite=overwrite)
            was_result = files[0].exists()
            with atomic(*files, *contents) as (data, *drafts):
                # In memory first, since HDF5 can take the process down when a disk fills under it.
                encoded = self.dataset.to_netcdf(engine="h5netcdf", encoding=packing)
                with data.open("wb") as file:
                    file.writelines([encoded, sealed(encoded)])
                for table in self.tables().values():
                    write_table(table, drafts.pop(0))
                for draft, content in zip(drafts, contents.values(), strict=True):
                    draft.write_bytes(content)
            for left in others.keys() - contents.keys() if was_result else []:
                left.unlink(missing_ok=True)

    def announced(self) -> Self:
        """Warn the caller of the public function with each note."""
        for note in self.notes:
            warnings.warn(note, EarspanWarning, stacklevel=4)
        return self

    def __repr__(self) -> str:
        tables = [table.to_string(index=False) for table in self.readable_tables()]
        return "\n\n".join([self.describe(), *tables, self.finding(), *self.notes])

    def _repr_html_(self) -> str:
        tables = [table.to_html(index=False) for table in self.readable_tables()]
        notes = [f"<p><i>{escape(note)}</i></p>" for note in self.notes]
        opening = f"<p><b>{escape(self.finding())}</b></p><p>{escape(self.describe())}</p>"
        return "".join([opening, *tables, *notes])


def stored_attributes(folder: StrPath) -> dict[Any, Any]:
    """Those of the result in this folder, or none if it holds no result that opens."""
    file = as_path(folder) / "result.nc"
    with suppress(OSError, ValueError):
        check_seal(file)
        with xr.open_dataset(file, engine="h5netcdf") as held:
            return dict(held.attrs)
    return {}


def _rows(dimension: str) -> str:
    return f"{_prefix(dimension)}row"


def _prefix(dimension: str) -> str:
    return "" if dimension == "row" else f"{dimension}_"


def number(value: float, form: str, prefix: str = "") -> str:
    """For a readable table: a dash where there is no value."""
    return "-" if pd.isna(value) else f"{prefix}{value:{form}}"


def p_value(p: float) -> str:
    """Far out in the tail, a test's assumptions matter more than its digits."""
    return "<1e-10" if p < 1e-10 else number(p, ".2g")


def with_interval(
    value: float, low: float, high: float, *, form: Callable[[float], str], unit: str = ""
) -> str:
    """A value with its interval in brackets, if it has one. `form` writes one number."""
    shown = f"{form(value)}{unit}"
    if pd.isna(low) or np.isinf(value):
        return shown
    return f"{shown} ({form(low)} to {form(high)})"


def percent(value: float, low: float, high: float, sign: str = "") -> str:
    """A fraction with its interval, in percent."""
    return with_interval(value, low, high, form=lambda each: number(100 * each, f"{sign}z.1f"))


def milliseconds(value: float, bounds: tuple[float, float]) -> str:
    outside = {-np.inf: f"<{bounds[0]:.0f}", np.inf: f">{bounds[1]:.0f}"}
    return outside.get(value) or number(value, ".0f")

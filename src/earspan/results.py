"""What every result can do: give tables, print, plot and save."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from earspan.storage import StrPath, as_path, atomic, check_writable, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    dataset: xr.Dataset

    kind: ClassVar[str]
    """Names the result in its file, its table of rows and its report's template."""

    @classmethod
    def header(cls, notes: list[str]) -> dict[str, Any]:
        """The attributes that every dataset has."""
        return {"format_version": FORMAT_VERSION, "kind": cls.kind, "notes": json.dumps(notes)}

    @classmethod
    def dataset_of(cls, table: pd.DataFrame, notes: list[str], facts: dict[str, Any]) -> xr.Dataset:
        """The dataset of a result that is one table."""
        columns = {name: ("row", np.array(column.tolist())) for name, column in table.items()}
        return xr.Dataset(columns, attrs=cls.header(notes) | facts)

    @classmethod
    def files(cls, folder: StrPath) -> list[Path]:
        """What `save` writes."""
        return [as_path(folder) / name for name in ("result.nc", f"{cls.kind}.csv", "summary.csv")]

    @property
    def notes(self) -> list[str]:
        """What a reader must know before relying on the numbers."""
        return list(json.loads(self.dataset.attrs["notes"]))

    @abstractmethod
    def to_dataframe(self) -> pd.DataFrame: ...

    @abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @abstractmethod
    def describe(self) -> str:
        """A sentence on what was measured."""

    @abstractmethod
    def readable_tables(self) -> list[pd.DataFrame]:
        """The summary as text, for the terminal and the report."""

    @abstractmethod
    def plot(self) -> "Figure": ...

    def save(self, folder: StrPath, *, overwrite: bool = False) -> None:
        """Write `result.nc` and the tables, whole or not at all."""
        check_writable(self.files(folder), overwrite=overwrite)
        with atomic(*self.files(folder)) as (data, rows, summary):
            self.dataset.to_netcdf(data, engine="h5netcdf")
            write_table(self.to_dataframe(), rows)
            write_table(self.summary(), summary)

    def __repr__(self) -> str:
        tables = [table.to_string(index=False) for table in self.readable_tables()]
        return "\n\n".join([self.describe(), *tables, *self.notes])


def number(value: float, form: str, prefix: str = "") -> str:
    """For a readable table: a dash where there is no value."""
    return "-" if pd.isna(value) else f"{prefix}{value:{form}}"

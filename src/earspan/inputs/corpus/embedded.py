"""Audio that lies inside tables: parquet shards, and a `datasets.Dataset`."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from earspan.errors import EarspanError, temporary_room
from earspan.inputs.corpus.entries import Entry, entry_of
from earspan.inputs.corpus.manifest import by_column

ROWS_AT_ONCE = 32


class Unpacked:
    """Holds the sounds as files, in a temporary folder that lasts as long as this does."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._count = 0

    def shard(self, path: Path) -> list[Entry]:
        import pyarrow
        import pyarrow.parquet

        try:
            with path.open("rb") as file:
                batches = pyarrow.parquet.ParquetFile(file).iter_batches(ROWS_AT_ONCE)
                return list(self._entries(batches, str(path), path.parent))
        except (pyarrow.ArrowException, OSError) as error:
            raise EarspanError(f"Cannot read {path} as parquet: {error}") from error

    def dataset(self, dataset: Any) -> list[Entry]:
        """Its rows are read as they are stored, so that `datasets` decodes nothing."""
        batches = dataset.with_format("arrow").iter(ROWS_AT_ONCE)
        return list(self._entries(batches, "The dataset", Path.cwd()))

    def _entries(self, batches: Iterable[Any], source: str, folder: Path) -> Iterator[Entry]:
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            cells, sound = by_column(row), next(filter(_is_sound, row.values()), None)
            if isinstance(cells.get("audio"), bytes):
                sound = {"bytes": cells["audio"]}
            if sound and (sound.get("bytes") or sound.get("array") is not None):
                # Times beside a clip tell where it was cut from.
                cells = {"transcript": cells.get("transcript"), "audio": self._file(sound)}
            elif sound:
                cells["audio"] = sound.get("path")
            yield entry_of(f"{source}, row {number},", cells, [folder])

    def _file(self, sound: dict[str, Any]) -> Path:
        self._count += 1
        with temporary_room("the audio of a table"):
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="earspan-")
            name = Path(sound.get("path") or "sound.wav").name
            file = Path(self._folder.name, "table", f"{self._count:06d}", name)
            file.parent.mkdir(parents=True)
            if sound.get("bytes"):
                file.write_bytes(sound["bytes"])
            else:
                samples = np.asarray(sound["array"], np.float32)
                soundfile.write(file, samples, sound["sampling_rate"], "FLOAT", format="WAV")
        return file


def is_dataset(item: object) -> bool:
    if isinstance(item, dict) and any(map(is_dataset, item.values())):
        raise EarspanError(f"Choose one split of the dataset: {', '.join(item)}.")
    return hasattr(item, "with_format") and hasattr(item, "features")


def _is_sound(value: object) -> bool:
    return isinstance(value, dict) and ("bytes" in value or "sampling_rate" in value)

"""A list that moves to disk, whole, when it outgrows its share of memory."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from torchmedieval.system.writing import errors_naming

MEMORY_BYTES = 240 << 20


class SpillList:
    def __init__(self, least_room: int = 0) -> None:
        self._items: list[Any] = []
        self._room, self._on_disk = max(MEMORY_BYTES, least_room), 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None  # removed with the list

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    @property
    def in_memory(self) -> bool:
        return self._on_disk == 0

    def append(self, item: Any, size: int) -> None:
        self._items.append(item)
        self._room -= size
        while self._room < 0 and self._on_disk < len(self):
            self._spill(self._on_disk)
            self._on_disk += 1

    def _spill(self, index: int) -> None:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="torchmedieval-")
        item = self._items[index]
        is_table = isinstance(item, pa.Table)
        path = Path(self._folder.name, f"{index}.{'arrow' if is_table else 'pickle'}")
        with errors_naming(path), path.open("wb") as file:
            if is_table:
                with pa.ipc.new_file(file, item.schema) as writer:
                    writer.write_table(item)
            else:
                pickle.dump(item, file, protocol=5)  # in a private folder, and read by us alone
        self._items[index] = path

    def __getitem__(self, index: int) -> Any:
        item = self._items[index]
        if not isinstance(item, Path):
            return item
        if item.suffix == ".arrow":  # mapped, so that taking a few rows reads only those
            return pa.ipc.open_file(pa.memory_map(str(item))).read_all()
        with item.open("rb") as file:
            return pickle.load(file)

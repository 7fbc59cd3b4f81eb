"""The distinct cells of a label column. Each is interpreted once, however many rows hold it."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from torchmedieval.formats.arrays import string_scalar
from torchmedieval.formats.columns import quoted

LIST, ITEM = "\x1e", "\x1f"  # ASCII's record and unit separators


class Cell(NamedTuple):
    items: tuple[str, ...]
    is_list: bool = False

    @staticmethod
    def unpack(packed: str) -> "Cell":
        items = packed.removeprefix(LIST)
        return Cell(tuple(items.split(ITEM)) if items else (), packed.startswith(LIST))

    @property
    def names(self) -> list[str]:
        """Without blanks and repeats."""
        return [name for name in dict.fromkeys(self.items) if name.strip()]

    def __str__(self) -> str:
        return quoted(f"[{', '.join(self.items)}]" if self.is_list else "".join(self.items))


def with_packed_labels(table: pa.Table) -> pa.Table:
    """Each label as one string for `Cell.unpack`, since Arrow cannot find distinct lists."""
    mark, none, between = (string_scalar(text).cast(pa.string()) for text in (LIST, "", ITEM))
    marks = pc.if_else(table["label_is_list"], mark, none)
    packed = pc.binary_join_element_wise(marks, pc.binary_join(table["label"], between), none)
    table = table.drop_columns("label_is_list")
    return table.set_column(table.column_names.index("label"), "label", packed)

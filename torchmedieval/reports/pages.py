"""Web pages that need no other file, run no script, and show users' text as text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from torchmedieval.errors import InputError
from torchmedieval.reports.safe import running_text
from torchmedieval.system.writing import whole_file


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("torchmedieval.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return running_text(environment.get_template(template).render(values))


def save_page(page: Iterable[bytes], path: Path) -> None:
    """`--html book.txt` is an easy slip, and must not cost the book."""
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html {path}: the file exists and is no web page; name another")
    with whole_file(path) as draft, draft.open("wb") as file:
        file.writelines(page)

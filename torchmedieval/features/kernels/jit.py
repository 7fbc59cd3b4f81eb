"""How the hot loops are compiled."""

import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

I8 = NDArray[np.int8]
I64 = NDArray[np.int64]
U8 = NDArray[np.uint8]
U16 = NDArray[np.uint16]
U32 = NDArray[np.uint32]
U64 = NDArray[np.uint64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]

# Numba's cache notices a change in a kernel's own file only, but kernels inline code and constants
# from other files. So a checksum of all that they may share is part of each one's cache key.
SHARED_FILES = [
    *sorted(Path(__file__).parent.glob("*.py")),
    Path(__file__).parents[1] / "alphabet.py",
]
SHARED_CODE = zlib.crc32(b"".join(path.read_bytes() for path in SHARED_FILES))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    function.__qualname__ += f"_{SHARED_CODE:x}"  # Numba names the cache file after this
    compile_ = numba.njit(nogil=True, cache=True, error_model="numpy")
    try:
        return compile_(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        folder = Path(tempfile.gettempdir(), f"torchmedieval-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():  # a cache is code: never load someone else's
            return numba.njit(nogil=True, error_model="numpy")(function)
        numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
        return compile_(function)

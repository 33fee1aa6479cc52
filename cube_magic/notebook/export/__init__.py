"""`%%cube --export`: writes a cell's functions into a module that imports with no notebook, and launches nothing.

definitions.py says what the cell needs, merge.py puts that among what the file has, and verification.py proves that a
new Python gets from the result what the notebook has. Only then is the file replaced, in one step.
"""

from __future__ import annotations

import keyword
import os
import secrets
import shutil
import sys
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from sysconfig import get_path
from typing import NamedTuple

from IPython.core.error import UsageError

from cube_magic.notebook.export.definitions import Cell, Definitions
from cube_magic.notebook.export.merge import merge
from cube_magic.notebook.export.module_file import ModuleFile
from cube_magic.notebook.export.verification import difference_on_import

__all__ = ["Cell", "export"]


class _Saved(NamedTuple):
    text: str = ""
    encoding: str = "utf-8"
    newline: str | None = None


def export(cell: Cell, destination: str) -> str:
    """Says what it wrote."""
    path = Path(destination).expanduser()
    _require_importable(path)
    if not cell.functions:
        raise UsageError("--export found no `def` in this cell")
    definitions = Definitions(cell, path)
    try:
        saved = _read(path)
        module = ModuleFile(saved.text, path)
        notes = merge(module, cell, definitions.statements)
        target, text = path.resolve(), module.text()
        with _staged(target, saved._replace(text=text)) as staged:
            if difference := difference_on_import(definitions.values, staged, _module_name(path)):
                raise UsageError(f"--export wrote nothing, because {difference}")
            if _read(path) != saved:
                raise UsageError(f"{path} changed while --export was at work. Run the cell again")
            if text != saved.text:
                _replace(target, staged)
    except OSError as error:
        raise UsageError(f"--export cannot write {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError) as error:
        raise UsageError(f"--export left {path} as it is: {error}. Mend it, or choose another name") from None
    return ". ".join([f"Wrote {', '.join(cell.functions)} to {path}", *notes])


def _require_importable(path: Path) -> None:
    name = _module_name(path)
    if path.suffix != ".py" or not path.stem.isidentifier() or keyword.iskeyword(path.stem):
        raise UsageError(
            f"--export needs a name that Python can import, such as kernels.py, not {path.name!r}"
        )
    loaded = getattr(sys.modules.get(name), "__file__", None) or ""
    is_taken = (
        name in sys.stdlib_module_names
        or PathFinder.find_spec(name, [get_path("stdlib")])
        or Path(loaded).name == "__init__.py"
        or Path(loaded).is_relative_to(get_path("purelib"))
        or (path.with_suffix("") / "__init__.py").exists()
    )
    if is_taken:
        raise UsageError(
            f"--export cannot write {path.name}, since `{name}` is the name of another module. "
            f"Choose one such as {path.stem}_kernels.py"
        )


def _module_name(path: Path) -> str:
    folder = path.absolute().parent
    is_in_package = folder.name and (folder / "__init__.py").exists()
    return f"{_module_name(folder)}.{path.stem}" if is_in_package else path.stem


def _read(path: Path) -> _Saved:
    with suppress(FileNotFoundError), tokenize.open(path) as file:
        return _Saved(file.read(), file.encoding, file.newlines if isinstance(file.newlines, str) else None)
    return _Saved()


@contextmanager
def _staged(target: Path, saved: _Saved) -> Iterator[Path]:
    """A file beside the target, since a rename is atomic only within one file system."""
    staged = target.with_name(f".{target.stem}-{secrets.token_hex(4)}.py")
    try:
        with staged.open("x", encoding=saved.encoding, newline=saved.newline) as file:
            file.write(saved.text)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def _replace(target: Path, staged: Path) -> None:
    if target.exists():
        target.open("a").close()  # a rename would pass over a file's being read-only
        shutil.copymode(target, staged)
    staged.replace(target)
    # Python would take that for current if the size and the second are the same.
    with suppress(OSError):
        os.remove(cache_from_source(str(target)))

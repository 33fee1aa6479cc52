"""Puts one cell's definitions into a module that other cells, and the user, have written to as well.

A cell replaces or removes a statement only if that is still what the cell last wrote. Cells share what they agree
on. A shared name may change, for all of them as in the notebook, unless another cell binds it itself.
"""

from __future__ import annotations

import builtins
from collections.abc import Mapping

from IPython.core.error import UsageError

from cube_magic.inspector import words
from cube_magic.notebook.export.definitions import Cell
from cube_magic.notebook.export.module_file import ModuleFile, Record, Statement, digest


def merge(module: ModuleFile, cell: Cell, wanted: Mapping[str, Statement]) -> list[str]:
    """`wanted` is in an order that runs. Gives notes on what changes beyond the cell's own functions."""
    key, earlier = _take_record(module, cell)
    changed = [name for name in wanted if not _has(module, name, wanted[name])]
    notes = []
    for name in changed:
        if module.binding(name):
            _require_replaceable(module, name, earlier)
            if users := _users(module, name) - cell.kernels:
                notes.append(f"`{name}` has changed for {_listed(users)} too")
        elif hasattr(builtins, name) and any(
            name in s.reads for s in module.statements if not s.binds & wanted.keys()
        ):
            raise UsageError(
                f"--export wrote nothing, because other code in {module.path} uses Python's `{name}`. Rename yours"
            )
    reworded = [name for name, new in wanted.items() if _is_reworded(module, name, new, earlier)]
    for name in dict.fromkeys(changed + reworded):
        module.put(name, wanted[name])
    for name in changed:
        _bring_up_needs(module, name, wanted)
    module.records[key] = Record(
        set(cell.kernels),
        set(cell.binds & wanted.keys()),
        {name: statement.digest(name) for name, statement in wanted.items()},
    )
    removed = _remove_unused(module, earlier) & earlier.kernels
    return notes + [f"Removed {_listed(removed)}, which the cell no longer has"] * bool(removed)


def _take_record(module: ModuleFile, cell: Cell) -> tuple[str, Record]:
    """What the cell wrote before. It is known by its id, or else by its kernels: not every cell keeps an id."""
    key, earlier = digest(cell.id or sorted(cell.kernels)), Record()
    for other, record in sorted(module.records.items(), key=lambda item: item[0] == key):
        is_shared = bool(record.kernels & cell.kernels)
        left = {name for name in record.kernels - cell.kernels if module.binding(name)}
        is_own = (other == key and cell.id is not None) or (is_shared and not left)
        if is_own or is_shared:
            earlier.wrote |= record.wrote
        if is_own:
            earlier.kernels |= record.kernels
            key = key if cell.id else other
        if is_own or not left:
            del module.records[other]
        else:
            record.kernels, record.sets = left, record.sets - cell.kernels
    while key in module.records:
        key = digest(key)
    return key, earlier


def _has(module: ModuleFile, name: str, new: Statement) -> bool:
    found = module.binding(name)
    return bool(found) and all(old.meaning(name) == new.meaning(name) for old in found)


def _is_as_written(module: ModuleFile, name: str, record: Record) -> bool:
    return [old.digest(name) for old in module.binding(name)] == [record.wrote.get(name)]


def _is_reworded(module: ModuleFile, name: str, new: Statement, earlier: Record) -> bool:
    return new.digest(name) != earlier.wrote.get(name) and _is_as_written(module, name, earlier)


def _users(module: ModuleFile, name: str) -> set[str]:
    """The kernels of the other cells that need it."""
    return {kernel for record in module.records.values() if name in record.wrote for kernel in record.kernels}


def _require_replaceable(module: ModuleFile, name: str, earlier: Record) -> None:
    others = module.records.values()
    is_own = _is_as_written(module, name, earlier)
    rivals = [r for r in others if (name in r.sets if is_own else _is_as_written(module, name, r))]
    if rivals:
        kernels = _listed({kernel for record in rivals for kernel in record.kernels})
        sets = any(name in record.sets for record in rivals)
        cure = f"delete {kernels} from the file" if sets and name in earlier.wrote else "run that cell first"
        raise UsageError(
            f"--export wrote nothing, because {module.path} has another `{name}`, from the cell of {kernels}. "
            f"If they should differ, rename this one; if both should change, {cure}"
        )
    if not is_own:
        at = module.statements.index(module.binding(name)[-1])
        before = (
            "".join(each.above + each.text for each in module.statements[:at]) + module.statements[at].above
        )
        raise UsageError(
            f"--export wrote nothing, because `{name}` on line {before.count(chr(10)) + 1} of {module.path} is not "
            f"the notebook's, and may have been edited by hand. Make the two the same, or delete `{name}` from "
            "the file"
        )


def _bring_up_needs(module: ModuleFile, name: str, wanted: Mapping[str, Statement]) -> None:
    """A default or a decorator may call a function, so what is needed at any depth comes first."""
    order = list(wanted)
    needs = {name}
    for earlier in reversed(order[: order.index(name)]):
        if any(earlier in wanted[reader].reads for reader in needs):
            needs.add(earlier)
    for need in order[: order.index(name)]:
        if need in needs and module.move_above(need, name):
            _bring_up_needs(module, need, wanted)


def _remove_unused(module: ModuleFile, earlier: Record) -> set[str]:
    """Of what the cell once wrote, that which no cell exports, no statement reads and nobody has edited."""
    exported = {name for record in module.records.values() for name in record.wrote}
    unused = {name for name in earlier.wrote.keys() - exported if _is_as_written(module, name, earlier)}
    while read := unused & {n for each in module.statements if not each.binds & unused for n in each.reads}:
        unused -= read
    for name in sorted(unused):
        module.remove(name)
    return unused


def _listed(names: set[str]) -> str:
    return words.listed([f"`{name}`" for name in sorted(names)])

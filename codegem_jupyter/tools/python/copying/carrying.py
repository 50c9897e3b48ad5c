"""How the names that a call binds reach later calls: the child saves them, and the kernel chooses."""

import ast
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import IO, Any

from codegem_jupyter.tools.python.channel import padded, padding
from codegem_jupyter.variables.bindings import Bindings
from codegem_jupyter.variables.kinds import is_a

LARGE = 16 * 2**20  # bytes; such a table or array is saved alone, and only if the code may have changed it
_CHANGES_IN_PLACE = re.compile(
    r"\b(?:inplace|out)=|\.(?:insert|pop|update|sort|fill|resize|shuffle|put|extend|\w+_)\("
)


def chosen(
    history: Sequence[Bindings], needed: Sequence[str], held: Mapping[str, object], turn: str
) -> list[tuple[Bindings, list[str]]]:
    """What to load, oldest first, with the names to take from each. In a later turn the kernel's win."""
    latest = {name: each for each in history for name in each.names if each.turn == turn or name not in held}
    found: list[tuple[Bindings, list[str]]] = []
    for each in history:
        names = [name for name in each.names if latest.get(name) is each]
        # An earlier function may refer to any later value.
        if not set(needed).isdisjoint(names) or (names and found and not each.is_large):
            found.append((each, names))
    return found


def load(pieces: Sequence[memoryview], names: Sequence[str], namespace: dict[str, Any]) -> None:
    before = dict(namespace)
    values = pickle.loads(pieces[0], buffers=pieces[1:])  # a function brings the globals that it had
    namespace |= before | {name: values[name] for name in names if name in values}
    for name in set(names) - values.keys():
        namespace.pop(name, None)


def save(
    file: IO[bytes], code: str, namespace: dict[str, Any], given: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Write what is new or may have changed, and describe each pickle. `given` was there at first."""
    values = {name: it for name, it in namespace.items() if not name.startswith("__")}
    large = {name for name, value in values.items() if _size(value) > LARGE}
    touched = _touched(code, given)
    small = {name: value for name, value in values.items() if name not in large}
    deleted = [name for name in given if name not in namespace]
    groups = [
        {name: values[name]} for name in large if given.get(name) is not values[name] or name in touched
    ]
    for group in (small, *groups):
        if names := [*group, *(deleted if group is small else ())]:
            start = file.tell()
            buffers = [buffer.raw() for buffer in _dump(group, file)]
            sizes = [file.tell() - start, *map(len, buffers)]
            file.write(padding(sizes[0]))
            file.writelines(padded(buffers))
            yield {"names": names, "start": start, "sizes": sizes, "large": group is not small}
    file.flush()


def _dump(values: dict[str, Any], file: IO[bytes]) -> list[pickle.PickleBuffer]:
    """Returns the arrays' memory. A value that cannot be pickled, such as an open file, is left out."""
    from codegem_jupyter.tools.python.copying.pickling import CellPickler

    start = file.tell()

    def dump(value: object) -> list[pickle.PickleBuffer] | None:
        file.truncate(file.seek(start))
        buffers: list[pickle.PickleBuffer] = []
        with suppress(Exception):  # an object may refuse in any way it likes
            CellPickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
            return buffers
        return None

    if (buffers := dump(values)) is None:
        buffers = dump({name: value for name, value in values.items() if dump(value) is not None})
    if buffers is None:
        raise pickle.PicklingError
    return buffers


def _size(value: Any) -> int:
    if is_a(value, "pandas.DataFrame", "pandas.Series", "numpy.ndarray"):
        return int(value.size) * 8
    return int(value.estimated_size()) if is_a(value, "polars.DataFrame") else 0


def _touched(code: str, given: Mapping[str, object]) -> set[str]:
    """The names whose values the code may have changed in place. Where that is unclear, all."""
    tree, roots = ast.parse(code), set()
    for node in ast.walk(tree):
        target = node.target if isinstance(node, ast.AugAssign) else node
        if target is not node or (
            isinstance(node, ast.Subscript | ast.Attribute) and type(node.ctx) is not ast.Load
        ):
            while isinstance(target, ast.Subscript | ast.Attribute):
                target = target.value
            roots.add(getattr(target, "id", ""))
    has_own_function = any(
        isinstance(it, FunctionType) and it.__module__ == "__main__" for it in given.values()
    )
    assignments = (it for it in ast.walk(tree) if isinstance(it, ast.Assign))
    views = (it for it in assignments if type(it.value) in (ast.Name, ast.Subscript, ast.Attribute))
    aliased = {target.id for it in views for target in it.targets if isinstance(target, ast.Name)}
    parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    is_unclear = has_own_function or _CHANGES_IN_PLACE.search(code) or roots & (aliased | parameters)
    return set(given) if is_unclear else roots

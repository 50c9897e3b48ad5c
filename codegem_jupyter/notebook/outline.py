"""A notebook's cells by id and digest, by which undo knows them again under other ids or another name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from codegem_jupyter.diffs import differences
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell, CellChange
from codegem_jupyter.text import digest

Outline = dict[str, str]  # in the notebook's order


def outline_of(cells: Sequence[Cell]) -> Outline:
    return {cell.id: digest(cell.source) for cell in cells}


def undoable(
    changes: Sequence[CellChange], cells: Sequence[Cell], extras: Mapping[str, JSONObject]
) -> list[CellChange]:
    """`changes` to `cells`, with all that it takes to bring those back."""
    first, *others = (
        change if change.old is None else replace(change, old_extras=extras.get(change.id))
        for change in changes
    )
    return [replace(first, outline=[list(pair) for pair in outline_of(cells).items()]), *others]


def before_and_after(changes: Sequence[CellChange]) -> tuple[Outline, Outline]:
    before = {name: mark for change in changes for name, mark in change.outline or ()}
    order, marks = list(before), dict(before)
    for change in changes:
        if change.id in order and None in (change.old, change.new):
            order.remove(change.id)
        if change.new is not None:
            marks[change.id] = digest(change.new)
            if change.id not in order:
                order.insert(order.index(change.after) + 1 if change.after in order else 0, change.id)
    return before, {name: marks[name] for name in order}


def identify(before: Outline, after: Outline, now: Outline) -> dict[str, str]:
    """The present id of each cell that is still there. Before format 4.5, every load gives new ids."""
    found = {name: name for name in before | after if name in now}
    kept = len(found)
    old, new = [name for name in after if name not in now], [name for name in now if name not in found]
    gaps = differences([after[name] for name in old], [now[name] for name in new])
    lost, gained = {i for gap in gaps for i in gap.old}, {j for gap in gaps for j in gap.new}
    same = (name for j, name in enumerate(new) if j not in gained)
    found.update(zip((name for i, name in enumerate(old) if i not in lost), same, strict=True))
    free = [new[j] for j in sorted(gained)]
    for name, mark in (*after.items(), *before.items()):  # moved since, or as it was before the change
        if name not in found and (match := next((each for each in free if now[each] == mark), None)):
            found[name] = match
            free.remove(match)
    if kept and kept == len(found):  # the ids have lasted, so any other cell is a new one
        return found
    for gap in gaps:  # typed in since
        names = [old[i] for i in gap.old if old[i] not in found]
        if len(matches := [new[j] for j in gap.new if new[j] in free]) == len(names):
            found.update(zip(names, matches, strict=True))
    return found


def resembles(outline: Outline, now: Outline) -> bool:
    """Whether most of the cells of `outline` are among those of `now`."""
    marks = set(now.values())
    return 2 * sum(name in now or mark in marks for name, mark in outline.items()) > len(outline)

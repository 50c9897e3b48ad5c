"""What the model is told of the kernel with a prompt: only what it does not know yet, and never values."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.text import clipped, digest, one_line
from codegem_jupyter.variables import describe
from codegem_jupyter.variables.kinds import is_a, is_installed, library_of
from codegem_jupyter.workspace.context import TurnContext

MOST_VARIABLES = 40
MOST_CELLS = 5


class KernelContext:
    """`text` goes to the model. `told` goes to the log, and is the next turn's `known`."""

    def __init__(
        self,
        context: TurnContext,
        known: JSONObject,
        prompt: str = "",
        attached: Sequence[str] = (),
        *,
        brief: bool = False,
    ) -> None:
        """`attached` variables are described elsewhere. If `brief`, the prompt needs little besides them."""
        self._context, self._known = context, known
        self.told: JSONObject = {}
        if brief and attached:
            self.told, self.text = (
                {key: known[key] for key in ("place", "variables", "cells") if key in known},
                "",
            )
            return
        sections = [self._place()]
        if namespace := context.namespace:
            sections += self._variables(namespace.variables(), prompt, attached)
            sections.append(
                self._cells([*filter(None, map(_without_imports, namespace.recent_cells()))][-MOST_CELLS:])
            )
        self.text = "\n\n".join(filter(None, sections))

    def _place(self) -> str:
        place = f"Working directory: {self._context.cwd}"
        if self._context.editor and (notebook := self._context.editor.running):
            place += f"\nThe user's notebook: {notebook}"
        self.told["place"] = place
        return place if place != self._known.get("place") else ""

    def _variables(self, variables: Mapping[str, object], prompt: str, attached: Sequence[str]) -> list[str]:
        variables = {name: value for name, value in variables.items() if not _is_imported(value)}
        known: dict[str, str] = self._known.get("variables", {})
        shown: dict[str, str] = {}
        room = self._context.output_limit // 2
        for name in [*named_in(prompt, variables), *reversed(list(variables))]:
            if room <= 0 or len(shown) == MOST_VARIABLES:
                break
            shown[name] = self._context.secrets.mask(describe(variables[name]))
            room -= len(name) + len(shown[name])
        self.told["variables"] = shown
        changed = [
            f"{name}: {summary}"
            for name, summary in shown.items()
            if known.get(name) != summary and name not in attached
        ]
        if changed and (others := [name for name in variables if name not in shown]):
            changed.append(f"and {len(others)} more: {one_line(', '.join(reversed(others)), 300)}")
        gone = [name for name in known if name not in variables]
        return [
            _section("Kernel variables, new or changed:", changed),
            f"Variables that are gone (deleted, or lost in a restart): {', '.join(gone)}" if gone else "",
        ]

    def _cells(self, cells: Iterable[str]) -> str:
        by_digest = {digest(cell): cell for cell in cells}
        self.told["cells"] = list(by_digest)
        limit = self._context.output_limit // (2 * MOST_CELLS)
        return _section(
            "Cells that the user ran lately:",
            (
                f"```python\n{clipped(self._context.secrets.mask(cell), limit)}\n```"
                for key, cell in by_digest.items()
                if key not in self._known.get("cells", ())
            ),
        )


def _is_imported(value: object) -> bool:
    """A library, or a function or class from one. The user's own modules are worth a line."""
    if is_a(value, "types.ModuleType"):
        module = value
    elif is_a(value, "types.FunctionType", "types.BuiltinFunctionType", "builtins.type"):
        module = sys.modules.get(library_of(value) if isinstance(value, type) else value.__module__)
    else:
        return False
    facts = object.__getattribute__(module, "__dict__") if module else {"__name__": "__main__"}
    file = facts.get("__file__")
    return facts.get("__name__") != "__main__" and (not file or is_installed(Path(file)))


def _without_imports(cell: str) -> str:
    return re.sub(
        r"^(?:import |from \S+ import )(?:[^(\n;]*|[^\n]*\([^)]*\))$\n?", "", cell, flags=re.MULTILINE
    ).strip()


def named_in(prompt: str, variables: Mapping[str, object]) -> list[str]:
    return [word for word in dict.fromkeys(re.findall(r"\w+", prompt)) if word in variables]


def _section(heading: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return body and f"{heading}\n{body}"

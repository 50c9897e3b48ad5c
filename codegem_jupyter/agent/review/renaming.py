"""A small model renames a function where it is defined, and nowhere else. Jedi knows the other places."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from codegem_jupyter.agent.loop import MOST_CALLS
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.syntax import defined_in

_RENAME = re.compile(r"\b[Rr]ename (?:the )?(?:function |class )?`?(\w+)(?:\(\))?`?(?: in \S+)? to `?(\w+)")


def renaming(
    prompt: str, seen: Mapping[str, str], written: Iterable[str], context: TurnContext
) -> list[ToolCall]:
    """The edits for the rename that `prompt` asks for, if the code `written` by the model begins it."""
    old, new = found.groups() if (found := _RENAME.search(prompt)) else ("", "")
    homes = [name for name, text in seen.items() if old in defined_in(text) and new not in defined_in(text)]
    if len(homes) != 1 or not any(new in text for text in written):
        return []
    mask, edits = context.secrets.mask, []
    for path, text in _renamed(context.resolve(homes[0]), old, new, context):
        if context.may_read(path):
            before, after = mask(path.read_text("utf-8-sig", "replace")), mask(text.removeprefix("\ufeff"))
            arguments = {"path": context.name(path)} | _change(before.splitlines(), after.splitlines())
            edits.append(make_call("edit", arguments))
    return edits if len(edits) <= MOST_CALLS else []


def _renamed(home: Path, old: str, new: str, context: TurnContext) -> Iterator[tuple[Path, str]]:
    import jedi

    project = jedi.Project(context.root, added_sys_path=[context.cwd])
    script = jedi.Script(path=home, project=project, environment=jedi.InterpreterEnvironment())
    for name in [it for it in script.get_names() if it.name == old][:1]:
        changes = script.rename(name.line, name.column, new_name=new).get_changed_files()
        yield from ((path.resolve(), change.get_new_code()) for path, change in changes.items())


def _change(before: list[str], after: list[str]) -> dict[str, str]:
    """From the first line that differs to the last, and one more, so that the text occurs only once."""
    differing = [at for at, (one, other) in enumerate(zip(before, after, strict=True)) if one != other]
    span = slice(min(differing, default=0), max(differing, default=0) + 2)
    return {"old": "\n".join(before[span]), "new": "\n".join(after[span])}

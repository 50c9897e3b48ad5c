"""Writes reference.md from the table of commands and the settings: `python docs/generate.py`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

from codegem_jupyter.commands.table import JSON, ROOT, Command, Front, Option, commands_in
from codegem_jupyter.settings import FIELDS, Settings

PAGE = """\
# Commands and settings

<!-- Written by docs/generate.py. Change the code, and run that. -->

## Commands

Type `%codegem COMMAND` in a notebook, `/COMMAND` in the panel, or `codegem COMMAND` in a terminal.
`%%codegem` is `run` with the cell as its prompt. A table is a DataFrame in a notebook.

{commands}

### Flags

In a notebook, the flags of `run`, `fix`, `rename` and `search` come first, and the rest is taken as typed.
The `--limit` of `search` may also come last.

{flags}

## Settings

```python
%config CodeGem.mode = "auto"
```

A flag or argument overrides `%config`, which overrides a variable such as `CODEGEM_MODE`, which overrides
`config.toml`. In a variable, a list is comma-separated and a table is JSON. No file in a project changes a
setting. Keys come from the environment and are never stored.

| | Linux | macOS |
|---|---|---|
| `config.toml` | `~/.config/codegem` | `~/Library/Application Support/codegem` |
| Data | `~/.local/share/codegem` | the same |

`CODEGEM_HOME` replaces both folders. A `base_url` applies only to the provider of the model that it was set
with. With `%config`, set both in one cell, or set the model first.

{settings}
"""


def page() -> str:
    commands = commands_in(Front.NOTEBOOK)
    users: dict[Option, list[str]] = {}
    for command in commands.values():
        for option in command.options:
            users.setdefault(option, []).append(f"`{command.name}`")
    users |= {ROOT: ["all"], JSON: ["all"]}
    flags = [
        (f"`--{option.name} {option.value}".strip() + "`", ", ".join(names) + _only(option), option.summary)
        for option, names in users.items()
    ]
    rows = [
        (f"`{each.name} {each.argument}".strip() + f"`{_only(each)}", each.summary)
        for each in commands.values()
    ]
    return PAGE.format(
        commands=_table(["Command", "Does"], rows),
        flags=_table(["Flag", "For", "Does"], flags),
        settings=_table(["Setting", "Default", "Meaning"], map(_setting, FIELDS)),
    )


def _only(item: Command | Option) -> str:
    return (
        "" if item.fronts is Front.ALL else f" ({', '.join(str(each.name).lower() for each in item.fronts)})"
    )


def _setting(name: str) -> Sequence[str]:
    field, default = FIELDS[name], getattr(Settings(), name)
    choices = get_args(field.type) if get_origin(field.type) is Literal else ()
    meaning = field.metadata["doc"] + (
        f" One of {', '.join(f'`{each}`' for each in choices)}." if choices else ""
    )
    return f"`{name}`", "" if default in ("", (), {}) else f"`{json.dumps(default)}`", meaning


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), "utf-8")

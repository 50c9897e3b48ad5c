"""Keeping IPython from reading a prompt as Python: it would strip `>>>`, and take a final `?` for help."""

import re

_CELL = re.compile(r"\s*%%codegem(?:[ \t]+(.*))?$")
_QUESTION = re.compile(r"(\s*(?:\w+\s*=\s*)?)%codegem[ \t]+(.*\?)\s*$")


def keep_prompts_verbatim(lines: list[str]) -> list[str]:
    first = next((at for at, line in enumerate(lines) if line.strip() and not line.startswith("#")), 0)
    if lines and (found := _CELL.match(lines[first].rstrip())):
        body = "".join(lines[first + 1 :]) or "\n"  # IPython refuses an empty body before the magic sees it
        return [f"get_ipython().run_cell_magic('codegem', {found[1] or ''!r}, {body!r})\n"]
    if any('"""' in line or "'''" in line for line in lines):  # a line of a string is no magic
        return lines
    return [
        _QUESTION.sub(lambda m: f"{m[1]}get_ipython().run_line_magic('codegem', {m[2]!r})\n", x)
        for x in lines
    ]


# Terminal IPython then skips it while deciding whether the user has finished typing.
keep_prompts_verbatim.has_side_effects = True  # type: ignore[attr-defined]

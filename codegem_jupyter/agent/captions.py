"""The short phrases that every front end uses."""

import re
import time
from collections.abc import Iterable
from pathlib import Path

from codegem_jupyter.agent import approvals
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Progress, Retrying, TurnFinished, TurnStarted
from codegem_jupyter.messages import ToolCall, ToolResult
from codegem_jupyter.sessions.turn_record import UNCERTAIN
from codegem_jupyter.text import counted, one_line
from codegem_jupyter.tools.toolbox import traits
from codegem_jupyter.workspace.undo.turn import UndoReport

MOST_NAMED = 20
SAVED = {
    "current": "Saved answer from {}. All that it rests on is the same, so it was not recomputed.",
    "unchecked": "Unchecked record from {}. Its commands ran unconfined, and were not run again.",
    "done": "Record of work done on {}. It was not repeated, and its figures are those of that time.",
    "undone": "Record of work done on {}, and undone since. It was not repeated.",
}
# How the result of a call that did not run begins for the model, and what people read instead.
HELD_BACK = {
    approvals.DECLINED: "You denied it",
    approvals.READ_ONLY: "Not allowed in read-only mode",
    approvals.UNANSWERED: "Nobody was there to allow it",
    UNCERTAIN: "Stopped; it may have run in part",
    "Not run": "Not run",
}
_LOOP_NOTES = re.compile(r"(\n\n\[You have [^\n]*\])+\Z")


def labels(started: TurnStarted) -> list[str]:
    """What must be said before an answer that no model has just written."""
    found = ["Scripted replay: the replies come from a recording, not from a model."] * started.scripted
    if started.saved_at is not None:
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(started.saved_at))
        found.append(f"{SAVED[started.standing].format(date)} Run the cell again to ask afresh.")
    return found


def subject(call: ToolCall) -> str:
    """What a call is about, in a line."""
    main = call.arguments.get(traits(call.name).subject) or " ".join(map(str, call.arguments.values()))
    return one_line(str(main), 90)


def held_back(result: ToolResult) -> str:
    """Why a call did not run to its end, if the fault was not its own."""
    return next(
        (why for start, why in HELD_BACK.items() if result.failed and result.text.startswith(start)), ""
    )


def output(result: ToolResult) -> str:
    """A result without what the loop says to the model."""
    return held_back(result) or _LOOP_NOTES.sub("", result.text)


def mark(result: ToolResult) -> str:
    return "⊘" if held_back(result) else "✗" if result.failed else "✓"


def gist(result: ToolResult) -> str:
    """How a call ended, in a few words."""
    lines = output(result).strip().splitlines() or [""]
    if result.diff:
        marks = [line[:1] for line in result.diff.splitlines() if not line.startswith(("+++ ", "--- "))]
        return f"+{marks.count('+')} −{marks.count('-')}"
    tables = sum("table" in each for each in result.displays)
    charts = sum("chart" in each for each in result.displays)
    images = len(result.images) - sum("picture" in each for each in result.displays)
    if not result.failed and (tables or charts or images):
        shown = {"table": tables, "chart": charts, "image": images}
        return ", ".join(counted(count, kind) for kind, count in shown.items() if count)
    if traits(result.name).effect == "runs":
        printed = [line for line in lines if not re.fullmatch(r"\[[A-Z].*\.\]", line)]  # less the notes
        return one_line((printed or lines)[-1].strip("= "), 70)
    return one_line(lines[0], 70) if result.failed or len(lines) == 1 else f"{len(lines):,} lines"


def retrying(event: Retrying) -> str:
    when = f" in {event.delay:.0f} s" if event.delay >= 1 else ""
    return f"{event.reason.rstrip('.')}. Trying again{when}."


def progress(event: Progress) -> str:
    return f"{event.label}: {event.done / event.total:.0%}" if event.total else f"{event.label}…"


def duration(seconds: int) -> str:
    return f"{seconds} s" if seconds < 60 else f"{seconds // 60} min {seconds % 60} s"


def failure(error: BaseException) -> str:
    return str(error) if isinstance(error, CodeGemError) else f"{type(error).__name__}: {error}"


def footer(started: TurnStarted, finished: TurnFinished) -> str:
    parts = [started.model, f"{finished.seconds:.1f} s"]
    if (usage := finished.usage).total:
        cached = f" ({usage.cached:,} cached)" if usage.cached else ""
        parts.append(f"{usage.prompt:,} tokens in{cached}, {usage.output + usage.thinking:,} out")
    return " · ".join([*parts, finished.check.replace("`", "")] if finished.check else parts)


def file_list(paths: Iterable[Path], root: Path) -> str:
    names = [str(path.relative_to(root) if path.is_relative_to(root) else path) for path in paths]
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def undone(report: UndoReport, root: Path) -> str:
    removed = set(report.removed)
    outcomes = {
        "Restored": [path for path in report.restored if path not in removed],
        "Removed": report.removed,
    }
    lines = [f"{verb} {file_list(paths, root)}." for verb, paths in outcomes.items() if paths]
    by_reason: dict[str, list[Path]] = {}
    for conflict in report.conflicts:
        by_reason.setdefault(conflict.reason.rstrip("."), []).append(conflict.path)
    lines += [f"Left {file_list(paths, root)} as it is: {reason}." for reason, paths in by_reason.items()]
    return "\n".join([*lines, *report.unrecorded])

"""A conversation: every change is a record, written to the log first and applied to memory after."""

import json
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from codegem_jupyter.errors import CodeGemError, refuse_newer
from codegem_jupyter.events import (
    CallFinished,
    CallStarted,
    Checked,
    Event,
    Notice,
    Rejected,
    Replied,
    Retrying,
    TextDelta,
    ThinkingDelta,
    Thought,
)
from codegem_jupyter.messages import JSONObject, Reply, ToolCall, UserMessage
from codegem_jupyter.sessions import records
from codegem_jupyter.sessions.log import Log
from codegem_jupyter.sessions.turn_record import Status, TurnRecord

FORMAT = 2


class Conversation:
    def __init__(self, path: Path) -> None:
        self._log = Log(path)
        self._is_claimed = False
        self._lines_seen = 0
        self.current: set[str] = set()  # the turns that this process has run, or found to hold
        self._load(self._log.lines())

    @property
    def name(self) -> str:
        return self._log.path.stem

    @property
    def title(self) -> str:
        """The one that the user gave it, or else its first prompt."""
        return self._title or next((turn.request.prompt for turn in self.branch()), "")

    def claim(self, *, may_fork: bool = True) -> str | None:
        """Take the right to write, forking if another process has it. Returns a notice of the fork."""
        if self._is_claimed:
            return None
        taken, notice = self._log, None
        if not taken.claim():
            if not may_fork:
                raise CodeGemError(
                    f"{self.name} is open in another process. Do this there, or close it first."
                )
            stem = re.sub(r"-fork-\w{4}$", "", self.name)  # or forks of forks would outgrow a name
            self._log = Log(taken.path.with_stem(f"{stem}-fork-{uuid.uuid4().hex[:4]}"))
            self._log.claim()
            self._log.append_lines(taken.lines())
            notice = f"{taken.path.stem} is open in another process, so this is a fork of it: {self.name}."
        if (lines := self._log.lines()) and len(lines) != self._lines_seen:  # another process has added to it
            self._load(lines)
        self._is_claimed = True
        return notice

    def close(self) -> None:
        self._log.close()
        self._is_claimed = False

    def accepts(self, model: str) -> bool:
        """A conversation belongs to one model. No name, or just its provider's, means that one."""
        return not self.model or model in ("", self.model, self.model.partition("/")[0])

    def branch(self) -> list[TurnRecord]:
        """The turns that the model knows, oldest first."""
        return self.head.lineage() if self.head else []

    def in_sight(self) -> list[TurnRecord]:
        """The branch, and between its turns the prompts that failed and were left out of it."""
        branch = set(self.branch())
        return [
            turn
            for turn in self.turns.values()
            if turn in branch
            or (turn.status == "failed" and not turn.cell and (turn.parent is None or turn.parent in branch))
        ]

    def attempt(self, cell: str) -> TurnRecord | None:
        """The newest turn of a prompt cell, on any branch."""
        return next((turn for turn in reversed(self.turns.values()) if turn.cell == cell), None)

    def branching_point(
        self, prompt: str, cell: str | None, *, anew: bool
    ) -> tuple[TurnRecord | None, list[TurnRecord]]:
        """The turn that a new one follows, and the turns that thereby leave the context."""
        branch = self.branch()
        if anew:
            return None, branch
        kept = next((at for at, turn in enumerate(branch) if cell and turn.cell == cell), len(branch))
        if kept and (last := branch[kept - 1]).status == "failed":
            # A prompt that failed unanswered may be the cause, and would fail every later request too.
            is_retry = last.request.prompt == prompt and not last.calls
            kept -= is_retry or len(last.messages) == 1
        return (branch[kept - 1] if kept else None), branch[kept:]

    def begin(self, model: str, system: str) -> None:
        """Fix what never changes, if that has not happened yet."""
        if not self.model:
            self._write("conversation", format=FORMAT, model=model, system=system)

    def add_turn(
        self,
        turn_id: str,
        parent: TurnRecord | None,
        request: UserMessage,
        cell: str | None,
        told: JSONObject,
    ) -> TurnRecord:
        place = {"parent": parent and parent.id, "time": time.time(), "cell": cell}
        self._write("turn", turn=turn_id, **place, request=request, told=told)
        self.current.add(turn_id)
        return self.turns[turn_id]

    def add(self, turn: TurnRecord, kind: str, **content: object) -> None:
        """A record of one of the kinds in `_apply_to_turn`."""
        self._write(kind, turn=turn.id, **content)

    def add_event(self, turn: TurnRecord, event: Event, *, is_harmless: bool = False) -> None:
        """Unless a call `is_harmless`, its start is on the disk before it runs."""
        match event:
            case Replied(reply):
                self.add(turn, "reply", reply=reply)
            case Rejected(reason, reply=reply):
                self.add(turn, "rejected", reason=reason, reply=reply)
            case Retrying(reason, delay):
                self.add(turn, "retry", reason=reason, delay=delay)
            case Notice(text):
                self.add(turn, "notice", text=text)
            case Checked(call, result):
                self.add(turn, "check", call=call, result=result)
            case CallStarted(call):
                self.add(turn, "start", call=call.id, sync=not is_harmless)
            case CallFinished(_, result):
                self.add(turn, "result", result=result)

    def add_half_reply(self, turn: TurnRecord, deltas: Sequence[TextDelta | ThinkingDelta]) -> None:
        """What had arrived when the turn was cut short. The model will see the text, but not the thinking."""
        if thinking := "".join(it.text for it in deltas if isinstance(it, ThinkingDelta)).strip():
            self.add(turn, "thought", text=thinking)
        if text := "".join(it.text for it in deltas if isinstance(it, TextDelta)).strip():
            self.add(turn, "reply", reply=Reply(f"{text} […]"))

    def end_turn(self, turn: TurnRecord, status: Status, **facts: object) -> None:
        turn.close_calls()  # even if the disk is full, the history in memory must stay valid
        self.add(turn, "end", status=status, seconds=round(time.time() - turn.time, 3), **facts)

    def add_news(self, text: str) -> None:
        """Keep something to tell the model with the next prompt."""
        self._write("news", text=text)

    def rename(self, title: str) -> None:
        self.claim(may_fork=False)
        self._write("title", text=title)

    def delete(self) -> None:
        self.claim(may_fork=False)
        self._log.delete()
        self._is_claimed = False
        self._load([])

    def _write(self, kind: str, *, sync: object = False, **content: object) -> None:
        record = {"kind": kind} | {name: records.to_json(value) for name, value in content.items()}
        self._log.append(record, sync=bool(sync))
        self._lines_seen += 1
        self._apply(record)

    def _load(self, lines: list[bytes]) -> None:
        self.model = self.system = self._title = ""
        self.turns: dict[str, TurnRecord] = {}
        self.head: TurnRecord | None = None
        self.news: list[str] = []
        self._lines_seen = self.damaged_lines = len(lines)
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):
                self._apply(json.loads(line))
                self.damaged_lines -= 1
        for turn in self.turns.values():
            turn.close_calls()

    def _apply(self, record: JSONObject) -> None:
        match record["kind"]:
            case "conversation":
                refuse_newer(f"The conversation {self.name}", record["format"], FORMAT)
                self.model, self.system = record["model"], record["system"]
            case "turn":
                # If the parent's line is damaged, the turn before it is the best guess.
                parent = self.turns.get(record["parent"], self.head) if record["parent"] else None
                request = records.user_message(record["request"])
                self.head = TurnRecord(
                    record["turn"], parent, record["time"], request, record["cell"], record["told"]
                )
                self.turns[self.head.id] = self.head
                self.news = []
            case "title":
                self._title = record["text"]
            case "news":
                self.news.append(record["text"])
            case _:
                _apply_to_turn(self.turns[record["turn"]], record)


def _apply_to_turn(turn: TurnRecord, record: JSONObject) -> None:  # noqa: C901
    match record["kind"]:
        case "reply":
            turn.add_reply(records.reply(record["reply"]))
        case "start":
            turn.start_call(record["call"])
        case "result":
            turn.add_result(records.result(record["result"]))
        case "context":
            turn.add_context(record["text"])
        case "feedback":
            turn.add_feedback(record["text"], record["keep"])
        case "rejected":
            turn.shown.append(Rejected(record["reason"], reply=records.reply(record["reply"])))
        case "check":
            turn.shown.append(Checked(ToolCall(**record["call"]), records.result(record["result"])))
        case "retry":
            turn.shown.append(Retrying(record["reason"], record["delay"]))
        case "notice":
            turn.shown.append(Notice(record["text"]))
        case "thought":
            turn.shown.append(Thought(record["text"]))
        case "about":
            turn.about = record["cell"]
        case "undo":
            turn.undone = record["text"]
        case "compaction":
            turn.compactions.append(records.compaction(record["compaction"]))
        case "end":
            turn.status, turn.seconds, turn.error = (
                record["status"],
                record["seconds"],
                record.get("error", ""),
            )
            turn.inserted, turn.check = dict(record.get("inserted", {})), record.get("check", "")
            turn.changed = record.get("changed") or any(each.result.diff for each in turn.calls)

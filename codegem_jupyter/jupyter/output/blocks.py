"""The pieces of a transcript, each as plain text and as HTML."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from codegem_jupyter.agent import captions
from codegem_jupyter.events import Progress
from codegem_jupyter.jupyter.output import markup
from codegem_jupyter.jupyter.output.markup import escape, tag
from codegem_jupyter.messages import Image, JSONObject, ToolCall, ToolResult
from codegem_jupyter.text import one_line, visible
from codegem_jupyter.tools.toolbox import traits

QUIET = f"{markup.ink(markup.GREY)};font-size:0.9em"
CARD = "margin:6px 0;padding:4px 10px;border-left:3px solid"


class Block(ABC):
    @property
    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def _html(self) -> str: ...

    @cached_property
    def html(self) -> str:
        return self._html()


def page(blocks: Iterable[Block]) -> str:
    # MathJax would turn "$5 and $6" into a formula.
    body = "".join(block.html for block in blocks)
    return tag("div", body, "line-height:1.5", "cg-output tex2jax_ignore mathjax_ignore")


@dataclass(frozen=True)
class _Words(Block):
    words: str

    @property
    def text(self) -> str:
        return visible(self.words)


class Answer(_Words):
    def _html(self) -> str:
        return tag("div", markup.markdown(self.words), "margin:6px 0", "cg-answer")


class Said(_Words):
    """What a command reports."""

    def _html(self) -> str:
        return tag("div", markup.markdown_line(self.words), "white-space:pre-wrap", "cg-said")


class Note(_Words):
    def _html(self) -> str:
        style = f"{CARD} {markup.AMBER};font-size:0.9em;white-space:pre-wrap"
        return tag("div", escape(self.words), style, "cg-note")


class Footer(_Words):
    def _html(self) -> str:
        return tag("div", escape(self.words), f"{QUIET};margin-top:6px", "cg-footer")


class Tail(_Words):
    """The last lines of a running command."""

    def _html(self) -> str:
        return markup.code(self.words)


class Changes(_Words):
    def _html(self) -> str:
        return markup.diff(self.words)


@dataclass(frozen=True)
class Thinking(Block):
    words: str
    live: bool = False

    @property
    def text(self) -> str:
        return f"[Thought: {one_line(visible(self.words), 80)}]"

    def _html(self) -> str:
        latest = one_line(self.words.strip().rpartition("\n")[2], 100)
        summary = tag("summary", escape(f"Thinking… {latest}" if self.live else "Thought"), "cursor:pointer")
        thought = tag("div", markup.markdown(self.words), "padding-left:1em")
        return tag("details", summary + thought, QUIET, "cg-thinking")


@dataclass(frozen=True)
class Folded(Block):
    blocks: tuple[Block, ...]

    @property
    def text(self) -> str:
        return "[The record is folded away.]"

    def _html(self) -> str:
        summary = tag("summary", "Show the record", f"{QUIET};cursor:pointer")
        return tag("details", summary + "".join(block.html for block in self.blocks), classes="cg-record")


@dataclass(frozen=True)
class Asked(Block):
    question: str
    detail: str

    @property
    def text(self) -> str:
        return visible(f"{self.question}\n{self.detail}".strip())

    def _html(self) -> str:
        detail = self.detail and markup.code(self.detail, scrolls=False)  # all of it must be in sight
        return tag("div", tag("b", escape(self.question)) + detail, f"{CARD} {markup.BLUE}", "cg-question")


@dataclass(frozen=True)
class Waiting(Block):
    progress: Progress
    seconds: int = 0

    @property
    def text(self) -> str:
        return captions.progress(self.progress) + f" ({captions.duration(self.seconds)})" * bool(self.seconds)

    def _html(self) -> str:
        done, total = self.progress.done, self.progress.total
        bar = f'<progress value="{done:d}" max="{total:d}"></progress> ' if total else ""
        return tag("div", bar + escape(self.text), QUIET, "cg-waiting")


class Media(Block):
    """In a cell it is an output of its own, which the editor draws. Its `html` is for the panel."""

    @property
    @abstractmethod
    def bundle(self) -> JSONObject: ...


@dataclass(frozen=True)
class Picture(Media):
    image: Image

    @property
    def bundle(self) -> JSONObject:  # an untrusted notebook drops images inside HTML
        return {self.image.media_type: self.image.data, "text/plain": self.text}

    @property
    def text(self) -> str:
        return "[Image]"

    def _html(self) -> str:
        source = escape(f"data:{self.image.media_type};base64,{self.image.data}")
        return f'<img class="cg-picture" alt="An image from a tool" style="max-width:100%" src="{source}">'


@dataclass(frozen=True)
class Drawing(Media):
    """A chart or a formula."""

    display: JSONObject
    picture: Picture | None = None  # of the same thing

    @property
    def text(self) -> str:
        return visible(self.display["text"])

    @property
    def bundle(self) -> JSONObject:
        picture = self.picture.bundle if self.picture else {}
        return {**picture, **self.display["bundle"], "text/plain": self.text}

    def _html(self) -> str:
        if self.picture:
            return self.picture.html
        if "chart" not in self.display:
            return markup.code(self.text, "latex")
        hint = f"{self.display['chart']} chart. To see it, keep the code as a cell and run that."
        return tag("div", escape(hint), QUIET) + markup.code(self.text)


@dataclass(frozen=True)
class Call(Block):
    """One folded line. What the user would look for anyway, diffs and tables, stands below it."""

    call: ToolCall
    result: ToolResult | None = None  # None while it runs

    @property
    def text(self) -> str:
        ending = f" · {captions.gist(self.result)}\n{self.result.diff}".rstrip() if self.result else ""
        return visible(f"{self._mark[0]} {self.call.name} {captions.subject(self.call)}{ending}")

    @property
    def _mark(self) -> tuple[str, str]:
        mark = captions.mark(self.result) if self.result else "…"
        return mark, {"…": markup.BLUE, "✗": markup.RED, "✓": markup.GREEN}.get(mark, markup.GREY)

    def _html(self) -> str:
        mark, colour = self._mark
        line = [
            tag("span", mark, markup.ink(colour)),
            tag("b", escape(self.call.name)),
            tag("span", self._subject(), f"{markup.MONO};font-size:0.92em"),
            tag("span", escape(f"· {captions.gist(self.result)}"), QUIET) if self.result else "",
        ]
        style = "cursor:pointer;white-space:nowrap;overflow:hidden;text-overflow:ellipsis"
        summary = tag("summary", " ".join(line), style)
        output = markup.code(captions.output(self.result)) if self.result else ""
        inside = self._arguments() + re.sub(r"\bCell \[([\w-]+)\]", lambda it: markup.cell(it[1]), output)
        return tag("details", summary + inside, "margin:2px 0", "cg-call") + self._exhibits()

    @property
    def _cells(self) -> list[str]:
        """The ids of those that it runs."""
        return (
            re.findall(r"[\w-]+", str(self.call.arguments.get("cell", ""))) if self.call.name == "run" else []
        )

    def _subject(self) -> str:
        return ", ".join(map(markup.cell, self._cells)) or escape(captions.subject(self.call))

    def _arguments(self) -> str:
        tool = traits(self.call.name)
        if tool.language and isinstance(source := self.call.arguments.get(tool.subject), str):
            return markup.code(source, tool.language)
        if (self.result and self.result.diff) or self._cells:
            return ""
        return markup.code(json.dumps(self.call.arguments, ensure_ascii=False), "json")

    def _exhibits(self) -> str:
        if self.result is None:
            return ""
        shown = [markup.exhibit(each) for each in self.result.displays if "bundle" not in each]
        return (self.result.diff and markup.diff(self.result.diff)) + "".join(shown)

"""Assembling one Gemini reply, which may take several requests."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from codegem_jupyter.errors import ModelError
from codegem_jupyter.messages import JSONObject, Usage
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.models.errors import SMALLER_CALL, BadReplyError, BusyError, RefusedError
from codegem_jupyter.models.protocols.client import Draft

_REPAIRABLE = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")


class Assembly:
    """The parts as they were received. Text and calls are derived from them, never the reverse."""

    def __init__(self, draft: Draft) -> None:
        self.finish_reason = ""  # of the latest request
        self.token = ""  # resumes the reply from its latest checkpoint
        self._draft = draft
        self._parts: list[JSONObject] = []
        self._checkpoint = 0  # how many parts that token stands for
        self._billed = Usage()  # for the requests before the latest

    async def read(self, chunks: AsyncGenerator[JSONObject, None]) -> None:
        """Take in what one request streams."""
        self.finish_reason, self._billed = "", self._draft.usage
        async with aclosing(chunks):
            async for chunk in chunks:
                self._add(chunk)
        if not self.finish_reason:
            raise BusyError("The reply broke off before its end.")

    def _add(self, chunk: JSONObject) -> None:
        if counts := chunk.get("usageMetadata"):
            self._count(counts)
        if reason := (chunk.get("promptFeedback") or {}).get("blockReason"):
            raise ModelError(
                f"Gemini blocked the prompt ({reason}). Rephrase it, or start a new conversation."
            )
        candidate = (chunk.get("candidates") or [{}])[0]
        for part in (candidate.get("content") or {}).get("parts") or ():
            if part and part != {"text": ""}:  # an empty text that carries a signature has to stay
                self._parts.append(part)
                self._derive(part)
        if token := candidate.get("continuationToken"):
            self.token, self._checkpoint = token, len(self._parts)
        if reason := candidate.get("finishReason"):
            self.finish_reason = reason
            _check_finish(reason, candidate.get("finishMessage") or "")

    def rewind(self) -> None:
        """Forget what came after the checkpoint, and show the rest again."""
        del self._parts[self._checkpoint :]
        self._draft.text, self._draft.thinking, self._draft.calls = [], [], []
        for part in self._parts:
            self._derive(part)

    def finish(self) -> None:
        self._draft.native = self._parts
        self._draft.ending = "stop" if self.finish_reason == "STOP" else "length"

    def _derive(self, part: JSONObject) -> None:
        if call := part.get("functionCall"):
            self._draft.calls.append(make_call(call["name"], call.get("args"), call.get("id")))
        text = part.get("text")
        self._draft.add(*((None, text) if part.get("thought") else (text, None)))

    def _count(self, counts: JSONObject) -> None:
        """Each chunk has running totals for its request, whose prompt includes earlier requests' output."""
        usage = Usage(
            prompt=counts.get("promptTokenCount", 0),
            output=counts.get("candidatesTokenCount", 0),
            cached=counts.get("cachedContentTokenCount", 0),
            thinking=counts.get("thoughtsTokenCount", 0),
        )
        self._draft.usage = self._billed + usage
        self._draft.repeated_prompt = self._billed.total


def _check_finish(reason: str, message: str) -> None:
    said = f"{reason}: {' '.join(message.split())[:300]}" if message else reason
    if reason in _REPAIRABLE:
        raise BadReplyError(f"Gemini could not form its reply ({said}).", SMALLER_CALL)
    if reason == "MISSING_THOUGHT_SIGNATURE":
        raise RefusedError(f"Gemini refused the history ({said}). Start a new conversation.", said)
    if reason not in ("STOP", "MAX_TOKENS", "CONTINUATION"):
        raise ModelError(f"Gemini ended its reply early ({said}). Rephrase the prompt.")

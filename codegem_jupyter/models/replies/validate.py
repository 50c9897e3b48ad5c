"""Deciding whether what a server sent is a reply to act on, and if not, what might repair it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from codegem_jupyter.errors import ContextOverflowError
from codegem_jupyter.messages import Message, Reply, Request, ToolCall, ToolSpec
from codegem_jupyter.models import gemma
from codegem_jupyter.models.calls import new_call_id
from codegem_jupyter.models.errors import BadReplyError, BusyError, ReservedTokenError
from codegem_jupyter.models.protocols.client import ChatRequest, Draft
from codegem_jupyter.models.replies import code_tools, json_tools, unparsed
from codegem_jupyter.models.replies.prepare import map_strings

CHARACTERS_PER_TOKEN = 4
REPAIRS = 3

_SLACK = 16  # tokens of markup, which servers count but do not show
_LOOP_WINDOW, _LOOP_LENGTH, _LOOPS = 1_000, 160, 4  # in deltas, characters and times
# An answer may well name some of Gemma's reserved tokens, or list them.
_RESERVED_RUN = re.compile(r"(<unused\d+>)(?:\s*\1){7}|(?:<unused\d+>){16}")
_ONLY_RESERVED = re.compile(r"\s*(<unused\d+>)(?:\s*\1)+\s*")
_RESERVED_WINDOW = 100  # deltas
_REAL_CALL = "A tool call written as text or in your thinking does not run. Make the call itself, or answer."
_FORMAT_CURE = "Try tool_mode code, or update the server."


def reply_from(draft: Draft, chat: ChatRequest, request: Request, *, repairs: int) -> Reply:
    """The reply in `draft`; or raise the error that says what is wrong with it. `repairs` came before."""
    if draft.ending is None:
        raise BusyError("The reply broke off before its end.")
    tools, tool_mode = request.tools, chat.limits.tool_mode
    leaked_thinking, text = unparsed.split_thinking("".join(draft.text))
    thinking = "".join(draft.thinking) + leaked_thinking
    reply = Reply(text, tuple(draft.calls), thinking, draft.usage, draft.context_tokens, native=draft.native)

    if _ONLY_RESERVED.fullmatch(text) and not reply.calls:
        raise ReservedTokenError
    if draft.ending == "length":
        in_block = tool_mode == "code" and code_tools.is_in_block(text)
        in_call = in_block or tool_mode == "json" or draft.unseen_tokens > _SLACK
        _check_cut_off(reply, chat, tools, in_call=in_call)
    elif not reply.calls and not reply.text.strip():
        reply = _answer_from_thinking(reply, chat, tools, last_try=repairs == REPAIRS)
    if tool_mode == "code":
        reply = code_tools.decode(reply, request)
    if tool_mode == "json" and json_tools.is_attempt(reply.text):
        reply = json_tools.decode(reply, tools)
    elif not reply.calls:
        reply = _recover_calls(reply, tools, repeated=repairs > 0)
    if not reply.calls and not reply.text.strip():
        raise BadReplyError("The model's answer is empty.", "Answer the user, or use a tool.")
    return replace(reply, text=gemma.restore(reply.text), calls=_sound(reply.calls))


def check_looping(draft: Draft) -> None:
    """A small model that has begun to repeat itself goes on for minutes, to its limit."""
    text = "".join(draft.text[-_LOOP_WINDOW:])
    if len(ending := text[-_LOOP_LENGTH:]) == _LOOP_LENGTH and text.count(ending) >= _LOOPS:
        raise BadReplyError("The model kept repeating itself.", "Keep it short.")


def check_reserved_tokens(deltas: Sequence[str]) -> None:
    """Once they have begun, they go on to the limit."""
    if deltas and ">" in deltas[-1] and _RESERVED_RUN.search("".join(deltas[-_RESERVED_WINDOW:])):
        raise ReservedTokenError


def estimate_tokens(messages: Sequence[Message]) -> int:
    """On the low side: it leaves out calls, images and the template."""
    return sum(len(message.text) for message in messages) // CHARACTERS_PER_TOKEN


def overflow(chat: ChatRequest) -> ContextOverflowError:
    return ContextOverflowError(
        f"The conversation does not fit the model's {chat.limits.context:,} tokens. "
        "Shorten the prompt, or give the model a larger context."
    )


def _check_cut_off(reply: Reply, chat: ChatRequest, tools: Sequence[ToolSpec], *, in_call: bool) -> None:
    """Of a reply that ran out of tokens, only plain text is any use."""
    limits, usage = chat.limits, reply.usage
    if reply.context_tokens >= limits.context - _SLACK and usage.total - usage.prompt < limits.output:
        raise overflow(chat)
    cure = "Ask for less at a time, or give the model a larger context."
    if reply.thinking and not reply.text.strip() and not reply.calls:
        advice = "You ran out of tokens while thinking. Think briefly."
        raise BadReplyError("The model spent all its tokens on thinking.", advice, cure, thinking=False)
    if in_call or reply.calls or unparsed.find_call(reply.text, tools) is not None or not reply.text.strip():
        advice = (
            "Your last reply was too long and was dropped. Send a shorter one; write a long file in parts."
        )
        raise BadReplyError("The model's reply was cut off at its limit of tokens.", advice, cure)


def _answer_from_thinking(
    reply: Reply, chat: ChatRequest, tools: Sequence[ToolSpec], *, last_try: bool
) -> Reply:
    if unparsed.find_call(reply.thinking, tools) is not None:
        raise BadReplyError("The model left a tool call in its thinking.", _REAL_CALL, _FORMAT_CURE)
    # Gemini's thoughts, which come with its own parts, only sum up its reasoning, and so are a last resort.
    if reply.thinking.strip() and (not isinstance(reply.native, list) or last_try):
        return replace(reply, text=reply.thinking, thinking="", native=None)
    used = reply.context_tokens or estimate_tokens(chat.messages)
    if used > chat.limits.context - chat.limits.output:
        raise overflow(chat)
    # Some builds of Gemma 4 say nothing while thinking is off.
    raise BadReplyError("The model's reply is empty.", "Answer the user, or use a tool.", thinking=True)


def _recover_calls(reply: Reply, tools: Sequence[ToolSpec], *, repeated: bool) -> Reply:
    start = unparsed.find_call(reply.text, tools)
    if start is None:
        return reply
    if unparsed.is_quoted(reply.text, start):
        if repeated:  # the model has been told, so it means to quote
            return reply
    elif calls := unparsed.parse_calls(reply.text[start:], tools):
        return replace(reply, text=reply.text[:start].rstrip(), calls=tuple(calls), native=None)
    raise BadReplyError("The model wrote a tool call as text.", _REAL_CALL, _FORMAT_CURE)


def _sound(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """`calls`, each with an id of its own and with the real bytes in its arguments."""
    by_id: dict[str, ToolCall] = {}
    for call in calls:
        call_id = new_call_id() if call.id in by_id else call.id
        by_id[call_id] = replace(map_strings(call, gemma.restore), id=call_id)
    return tuple(by_id.values())

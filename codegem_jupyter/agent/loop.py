"""The loop: ask the model, run its calls, repeat. It knows no storage, protocol or display."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from codegem_jupyter.agent.repeats import RepeatWatch
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.events import CallFinished, CallStarted, Event, Replied
from codegem_jupyter.messages import Reply, ToolCall, ToolResult
from codegem_jupyter.text import counted
from codegem_jupyter.tools.toolbox import Invocation, Toolbox

# Streams the reply at a step, given whether it must be an answer.
# The caller adds each `Replied` and `CallFinished` to the history that the model sees.
AskModel = Callable[[int, bool], AsyncGenerator[Event, None]]
# Returns if the call may run, and raises `ToolError` with the reason if not.
Approver = Callable[[Invocation], Awaitable[None]]

MOST_CALLS = 16
LAST_STEP = (
    "\n\n[You have one reply left in this turn. Call no more tools: say what is done and what is not.]"
)


class Reviewer(Protocol):
    """Has the last word on each step."""

    is_over: bool

    def mended(self, reply: Reply) -> Reply: ...

    def after_calls(self, finished: Sequence[CallFinished], ran: bool) -> AsyncGenerator[Event, None]: ...

    def on_answer(self, reply: Reply, *, may_retry: bool) -> AsyncGenerator[Event, None]: ...


async def run_turn(
    ask_model: AskModel, tools: Toolbox, approve: Approver, review: Reviewer, max_steps: int
) -> AsyncGenerator[Event, None]:
    repeats = RepeatWatch()
    for step in range(max_steps):
        reply, is_last_chance = Reply(), 0 < step == max_steps - 1 or repeats.is_last_chance
        async with aclosing(ask_model(step, is_last_chance)) as events:
            async for event in events:
                if isinstance(event, Replied):
                    reply = review.mended(event.reply)
                else:
                    yield event
        if reply.calls:
            yield Replied(reply)
            finished, ran = [], False
            async with aclosing(_run_calls(reply.calls, tools, approve)) as events:
                async for event in events:
                    ran = ran or isinstance(event, CallStarted)
                    if isinstance(event, CallFinished):
                        finished.append(event)
                        # Notes ride in a result: a message of their own would end the model's turn.
                        note = repeats.warning(event) + (LAST_STEP if step == max_steps - 2 else "")
                        event = replace(event, result=replace(event.result, text=event.result.text + note))
                    yield event
            verdict = review.after_calls(finished, ran)
        else:
            verdict = review.on_answer(reply, may_retry=step < max_steps - 1)
        async with aclosing(verdict) as events:
            async for event in events:
                yield event
        if review.is_over:
            return
        repeats.end_step()
    raise CodeGemError(
        f"Stopped after {counted(max_steps, 'step')}. Ask the agent to go on, or raise the setting max_steps."
    )


async def _run_calls(
    calls: Sequence[ToolCall], tools: Toolbox, approve: Approver
) -> AsyncGenerator[Event, None]:
    """In order, and only if all are valid: a later call may depend on an earlier one."""
    prepared = [_prepare(call, tools) for call in calls]
    all_valid = all(isinstance(item, Invocation) for item in prepared)
    run: list[Invocation] = []
    for call, item in zip(calls, prepared, strict=True):
        try:
            if isinstance(item, ToolError):
                raise item
            if not all_valid:
                raise ToolError("Not run, because another call in this reply was invalid. Send it again.")
            if run and (run[-1].tool, run[-1].arguments) == (item.tool, item.arguments):
                raise ToolError("Not run again: it is the same as the call before it.")
            if len(run) == MOST_CALLS:
                raise ToolError(f"Not run: one reply may make at most {MOST_CALLS} calls.")
            run.append(item)
            await approve(item)
        except ToolError as refusal:
            yield CallFinished(call, ToolResult(call.id, call.name, str(refusal), failed=True))
        else:
            yield CallStarted(call)
            yield CallFinished(call, await tools.run(item))


def _prepare(call: ToolCall, tools: Toolbox) -> Invocation | ToolError:
    try:
        return tools.prepare(call)
    except ToolError as error:
        return error

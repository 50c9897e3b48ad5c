"""The rest of the line that the user is typing, for JupyterLab's inline completer."""

import asyncio
import re
from dataclasses import replace
from urllib.parse import urlsplit

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Event, Retrying
from codegem_jupyter.jupyter.browser import Document
from codegem_jupyter.jupyter.in_cells.asking import KeptModel, ask_once, blocks_in, surroundings
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import Request, UserMessage
from codegem_jupyter.models.local.embedded import EmbeddedModel
from codegem_jupyter.models.providers import PROVIDERS
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.secrets.values import MASK
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import code_block

SYSTEM = "You complete Python code in a Jupyter notebook. You reply with one code block and no explanation."
CONTEXT = 4_095  # no conversation has this window, so an embedded model gets a server of its own
MOST_LINES = 30  # of the cell, above the cursor
LONGEST_REPLY = 600  # characters, besides a repetition of those lines

# What is wanted after a comment, or after a block's first line, is the next line.
_WHOLE_LINE = re.compile(r"#.*|(?:async|class|def|elif|else|except|finally|for|if|try|while|with)\b.*:")


class Suggester:
    def __init__(self, state: KernelState) -> None:
        self._state = state
        # Closing ends an embedded server, which could otherwise go on reading a prompt beside the turn.
        self._model = KeptModel(state, must_close=lambda: state.is_busy)

    async def suggest(self, document: Document, cell_id: str, before: str, after: str) -> str:
        """What to insert between `before` and `after`, which make up the cell. Often nothing."""
        state, typed = self._state, before.rpartition("\n")[2]
        is_code = own_code(before).strip() and own_code(typed) == typed
        closers = after.partition("\n")[0].rstrip()
        if state.is_busy or closers.strip(")]}'\"") or not is_code:
            return ""
        settings = _own_settings(replace(state.pool.settings(), model=state.pool.model))
        model = self._model.get(settings)
        if model.scripted:
            raise CodeGemError("A recording cannot suggest code. Set completion_model to a real model.")
        if isinstance(model, EmbeddedModel) and model.needs_download:
            raise CodeGemError(f"{model.name} is not downloaded. Send it one prompt first.")
        await self._model.start_for_good(model)
        cells = await document.cells(outputs=False)
        above = cells[: next((at for at, cell in enumerate(cells) if cell.id == cell_id), 0)]
        context, secrets = await asyncio.to_thread(surroundings, state, settings, above, before + after)
        *lines, line = secrets.mask(before + after).split("\n")[: before.count("\n") + 1]
        if not line.startswith(typed):  # a secret is being typed
            return ""
        lines = own_code("\n".join(lines)).split("\n")[-MOST_LINES:]
        longest = len("".join(lines)) + LONGEST_REPLY

        def is_enough(reply: str) -> bool:
            return len(reply) > longest or bool(rest_of_line(reply.rpartition("\n")[0], lines, typed))

        reply, is_broken = await ask_once(model, _request(context, lines, typed), is_enough, _never_wait)
        is_cut = is_broken or is_enough(reply)
        rest = rest_of_line(reply.rpartition("\n")[0] if is_cut else reply, lines, typed)
        if closers:  # the editor has put them in already
            rest = rest.rpartition(closers)[0]
        return "" if MASK.search(rest) else rest


def rest_of_line(reply: str, above: list[str], typed: str) -> str:
    """A chat model cannot begin in mid-line, so it writes the line again, and often those above too."""
    block, start = next(blocks_in(reply), None), typed.lstrip()
    known = {"", *(line.strip() for line in above)}
    lines = [line.strip() for line in (block.text if block else reply).split("\n")]
    lines = [line for line in lines if line not in known]
    if start and not _WHOLE_LINE.fullmatch(start):
        return next((line[len(start) :] for line in lines if line.startswith(start)), "")
    following = next((line for line in lines if block and line != start and line[0] != "#"), "")
    if not (start and following):
        return following
    return f"\n{typed.removesuffix(start)}{'' if start[0] == '#' else '    '}{following}"


def _request(context: str, lines: list[str], typed: str) -> Request:
    cell, start = code_block("\n".join([*lines, typed]).lstrip("\n")), typed.lstrip()
    if start and not _WHOLE_LINE.fullmatch(start):
        order = f"Its last line is unfinished. Reply with that line, finished. It starts with: {start}"
    else:
        order = "Reply with only the next line of code."
    return Request(SYSTEM, [UserMessage(order, f"{context}\n\nThe cell being typed:\n{cell}".lstrip())])


def _own_settings(settings: Settings) -> Settings:
    """Those of the suggesting model. Raises if it would take the conversation's place in a server's cache."""
    own = settings.updated({"model": settings.completion_model})
    if _own_servers(own) & _own_servers(settings):
        raise CodeGemError(
            f"{PROVIDERS[own.provider].title} holds the conversation in its cache, and suggestions would "
            "push it out. Set completion_model to an embedded model, or to one on another server."
        )
    is_local = own.provider == "embedded" or _own_servers(own)
    return replace(own, context=CONTEXT, temperature=0 if is_local else None)


def _own_servers(settings: Settings) -> set[str]:
    """Where its model may be, unless that is a service with room for everyone's prompts."""
    if not (provider := PROVIDERS.get(settings.provider)) or provider.hosted:
        return set()
    urls = [url for url in provider.urls(settings.base_url) if not provider.is_generic or url[:6] != "https:"]
    return {urlsplit(url).netloc.replace("localhost", "127.0.0.1") for url in urls}


def _never_wait(event: Event) -> None:
    """By the time that a busy server is free, the line has been typed."""
    if isinstance(event, Retrying) and event.delay:
        raise CodeGemError(event.reason)

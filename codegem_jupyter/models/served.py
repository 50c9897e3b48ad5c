"""A model behind a server: discovery, tool modes and recovery, the same for every protocol."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from codegem_jupyter.errors import ModelError, unknown
from codegem_jupyter.events import Event, Notice, Replied, Retrying, TextDelta
from codegem_jupyter.messages import Image, Reply, Request, Usage
from codegem_jupyter.models import json_tools, judge
from codegem_jupyter.models.base import Capabilities
from codegem_jupyter.models.failures import (
    BadReplyError,
    BusyError,
    NotFoundError,
    RefusedError,
    SchemaError,
    TemplateError,
    WindowError,
)
from codegem_jupyter.models.history import Translator
from codegem_jupyter.models.judge import REPAIRS
from codegem_jupyter.models.leaks import MarkupHider
from codegem_jupyter.models.lookout import Lookout
from codegem_jupyter.models.patience import Patience
from codegem_jupyter.models.prepare import Fit, prepare, with_advice
from codegem_jupyter.models.wire import LOCAL_CONTEXT, LOCAL_OUTPUT, Draft, Offer, Question, Wire
from codegem_jupyter.settings import Settings


@dataclass
class _Tries:
    """What has been tried for one reply."""

    thinking: bool
    advice: str = ""
    repairs: int = 0
    spent: Usage = field(default_factory=Usage)
    patience: Patience = field(default_factory=Patience)


class ServedModel:
    scripted = False

    def __init__(self, wire: Wire, name: str, settings: Settings) -> None:
        self.name = f"{wire.service.provider}/{name}".rstrip("/")
        self.capabilities = Capabilities(LOCAL_CONTEXT, LOCAL_OUTPUT)
        self._offer = Offer(name)
        self._as_json = settings.tool_mode == "json"
        self._wire = wire
        self._settings = settings
        self._started = False
        self._constrains = True  # whether the server can hold a reply to a schema
        self._refused_images: frozenset[Image] = frozenset()
        self._history = Translator(prepare)
        self._lookout = Lookout(wire.service)
        self._check_location()

    async def start(self) -> AsyncGenerator[Event, None]:
        patience = Patience()
        while not self._started:
            try:
                self._adopt(await self._discover())
            except BusyError as error:
                async for event in patience.wait(error):
                    yield event
        for notice in self._lookout.check_thinking(self._offer, self._settings.thinking):
            yield notice

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        tries = _Tries(self._thinks())
        while True:
            draft = Draft()
            try:
                async with aclosing(self._ask(request, tries, draft)) as events:
                    async for event in events:
                        yield event
                return
            except ModelError as error:
                tries.spent += draft.usage
                async for event in self._recover(error, request, tries):
                    yield event

    async def aclose(self) -> None:
        await self._wire.connection.aclose()

    # Discovery

    async def _discover(self) -> Offer:
        name = self._offer.name or await self._default_name()
        try:
            with self._wire.connection.understood():
                return await self._wire.describe(name)
        except NotFoundError:
            await self._check_name(name)
        return Offer(name)  # a gateway may offer nothing but chat

    async def _default_name(self) -> str:
        with self._wire.connection.understood():
            if offers := await self._wire.offers():
                return self._wire.best(offers).name
        raise ModelError(f"{self._wire.service.title} has no chat model. {self._wire.how_to_add()}")

    async def _check_name(self, name: str) -> None:
        """Raise if the server lists its models, and this one is not among them."""
        with suppress(RefusedError), self._wire.connection.understood():
            names = [offer.name for offer in await self._wire.offers()]
            if name not in names:
                raise ModelError(f"{unknown('model', name, names)} {self._wire.how_to_add(name)}") from None

    def _adopt(self, offer: Offer) -> None:
        self._offer, self.name = offer, f"{self._wire.service.provider}/{offer.name}"
        self._check_location()
        self.capabilities = self._wire.capabilities(offer)
        if self._settings.tool_mode == "auto":
            self._as_json = not self.capabilities.tools
        elif offer.tools is False and not self._as_json:
            raise ModelError(f"{self.name} has no native tool calls. Set tool_mode to auto or json.")
        self._started = True

    def _adopt_window(self, tokens: int) -> None:
        self._offer = replace(self._offer, context=tokens)
        self.capabilities = self._wire.capabilities(self._offer)

    def _check_location(self) -> None:
        if self._settings.local_only and self._offer.in_cloud:
            raise ModelError(f"local_only is on, and {self.name} runs in a cloud. Choose a local model.")

    def _thinks(self) -> bool:
        if self._settings.thinking == "auto":
            return self.capabilities.thinking and not self._offer.gemma
        return self._settings.thinking != "off" and self._offer.thinking is not False

    # One try

    async def _ask(self, request: Request, tries: _Tries, draft: Draft) -> AsyncGenerator[Event, None]:
        question = self._question(request, tries)
        reader = json_tools.AnswerReader if self._as_json else MarkupHider
        visible = reader()
        with self._wire.connection.understood():
            async with aclosing(self._wire.exchange(question, draft)) as events:
                async for event in events:
                    if isinstance(event, Retrying):
                        visible = reader()
                    if not isinstance(event, TextDelta):
                        yield event
                    elif text := visible.feed(event.text):
                        yield TextDelta(text)
        for check in (self._lookout.check_truncation, self._lookout.check_cache):
            for notice in check(question, draft.usage):
                yield notice
        reply = judge.judge(draft, question, request.tools, self._as_json, repairs=tries.repairs)
        if draft.ending == "length":
            yield Notice("The answer was cut off at the model's output limit. Ask it to go on.")
        elif tries.repairs == REPAIRS and not draft.text and not draft.calls:
            yield Notice("The model gave no answer, so this is its thinking.")
        yield Replied(replace(reply, model=self.name, usage=tries.spent + draft.usage))

    def _question(self, request: Request, tries: _Tries) -> Question:
        # Gemma 4's template puts a call's narration after its results, where it ends the turn.
        narration = self._offer.gemma < 4
        fit = Fit(self.capabilities.vision, self._as_json, narration, self._refused_images)
        messages = self._history(request.messages, fit)
        if tries.advice:
            messages = with_advice(messages, tries.advice)
        question = Question(self._offer, self.capabilities, request.system, messages, thinking=tries.thinking)
        if not self._as_json:
            return replace(question, tools=request.tools)
        messages = json_tools.with_instructions(messages, request.system, request.tools)
        schema = (
            json_tools.reply_schema(() if request.must_answer else request.tools)
            if self._constrains
            else None
        )
        return replace(question, system="", messages=messages, schema=schema)

    # Between tries

    async def _recover(
        self, error: ModelError, request: Request, tries: _Tries
    ) -> AsyncGenerator[Event, None]:
        """Prepare the next try, or raise."""
        match error:
            case BusyError():
                async for event in tries.patience.wait(error):
                    yield event
            case BadReplyError():
                yield self._repair(error, tries)
            case WindowError() if error.window < self.capabilities.context:
                self._adopt_window(error.window)
                yield Retrying(f"The server has room for only {error.window:,} tokens.")
            case TemplateError() if self._settings.tool_mode == "auto" and not self._as_json:
                self._as_json = True
                yield Retrying("The model's template failed.")
                yield Notice(f"Tool calls travel as JSON from here on. The server said: {error.said[-200:]}")
            case SchemaError() if self._as_json and self._constrains:
                self._constrains = False
                yield Retrying("The server cannot hold a reply to a schema, so CodeGem checks it alone.")
            case RefusedError() if error.blames_an_image and (images := self._images_sent(request)):
                self._refused_images |= images  # they stay in the history, and would fail every request
                yield Retrying("The server refused an image.")
                yield Notice(
                    f"The model goes on without the images so far. The server said: {error.said[-200:]}"
                )
            case NotFoundError():
                await self._check_name(self._offer.name)
                raise error
            case _:
                raise error

    def _images_sent(self, request: Request) -> set[Image]:
        images = {image for it in request.messages if not isinstance(it, Reply) for image in it.images}
        return images - self._refused_images if self.capabilities.vision else set()

    def _repair(self, error: BadReplyError, tries: _Tries) -> Retrying:
        if tries.repairs == REPAIRS:
            raise BadReplyError(f"{error} It was asked {REPAIRS + 1} times. {error.cure}") from None
        if error.thinking is False or (error.thinking and self.capabilities.thinking and not tries.repairs):
            tries.thinking = error.thinking
        tries.repairs += 1
        tries.advice = error.advice
        return Retrying(str(error))

"""A model behind a server: discovery, tool modes and recovery, the same for every protocol."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from codegem_jupyter.errors import ModelError, unknown
from codegem_jupyter.events import Event, Notice, Replied, Retrying, TextDelta
from codegem_jupyter.messages import Image, Reply, Request, Usage, UserMessage
from codegem_jupyter.models import code_tools, json_tools, judge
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
from codegem_jupyter.models.judge import REPAIRS
from codegem_jupyter.models.leaks import MarkupHider
from codegem_jupyter.models.lookout import Lookout
from codegem_jupyter.models.patience import Patience
from codegem_jupyter.models.prepare import Fit, prepare
from codegem_jupyter.models.wire import LOCAL_CONTEXT, LOCAL_OUTPUT, Draft, Offer, Question, Wire
from codegem_jupyter.settings import Settings, ToolMode

RETRY_TEMPERATURE = 0.9
FIRST_TRY_MIN_P = 0.4  # in code, a token far less likely than the best is mostly a mistake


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
        self._wire = wire
        self._settings = settings
        self._started = False
        self._constrains = True  # whether the server can hold a reply to a schema
        self._refused_images: frozenset[Image] = frozenset()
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

    async def read_ahead(self, request: Request) -> Usage:
        """Fill the server's cache with all that comes before the first prompt."""
        question, draft = (
            self._question(replace(request, messages=[UserMessage("?")]), _Tries(self._thinks())),
            Draft(),
        )
        async for _ in self._wire.exchange(
            replace(question, limits=replace(question.limits, output=1)), draft
        ):
            pass
        return draft.usage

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
        if offer.tools is False and self._tool_mode == "native":
            raise ModelError(f"{self.name} has no native tool calls. Set tool_mode to auto, code or json.")
        self._started = True

    @property
    def _tool_mode(self) -> ToolMode:
        return self.capabilities.tool_mode

    def _check_location(self) -> None:
        if self._settings.local_only and self._offer.in_cloud:
            raise ModelError(f"local_only is on, and {self.name} runs in a cloud. Choose a local model.")

    def _thinks(self) -> bool:
        if self._settings.thinking == "auto":
            return self.capabilities.thinking and self._tool_mode == "native" and not self._offer.gemma
        return self._settings.thinking != "off" and self._offer.thinking is not False

    # One try

    async def _ask(self, request: Request, tries: _Tries, draft: Draft) -> AsyncGenerator[Event, None]:
        question = self._question(request, tries)
        reader = json_tools.AnswerReader if self._tool_mode == "json" else MarkupHider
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
                        if self._tool_mode == "code" and "\n" in text:
                            judge.check_looping(draft)
        for check in (self._lookout.check_truncation, self._lookout.check_cache):
            for notice in check(question, draft.usage):
                yield notice
        reply = judge.judge(draft, question, request, repairs=tries.repairs)
        if draft.ending == "length":
            yield Notice("The answer was cut off at the model's output limit. Ask it to go on.")
        elif tries.repairs == REPAIRS and not draft.text and not draft.calls:
            yield Notice("The model gave no answer, so this is its thinking.")
        yield Replied(replace(reply, model=self.name, usage=tries.spent + draft.usage))

    def _question(self, request: Request, tries: _Tries) -> Question:
        # Gemma 4's template puts a call's narration after its results, where it ends the turn.
        narration = self._offer.gemma < 4
        fit = Fit(self.capabilities.vision, self._tool_mode, narration, self._refused_images)
        messages = list(prepare(request.messages, fit))
        question = Question(self._offer, self.capabilities, request.system, messages, thinking=tries.thinking)
        question = replace(question, sampling=self._sampling(request.attempt + tries.repairs))
        question = question.with_advice(tries.advice) if tries.advice else question
        match self._tool_mode:
            case "native":
                return replace(question, tools=request.tools)
            case "code":
                can_constrain = self._constrains and self._wire.service.grammars and not tries.thinking
                return code_tools.fitted(question, request, can_constrain=can_constrain)
            case "json":
                messages = json_tools.with_instructions(question.messages, request.system, request.tools)
                schema = json_tools.reply_schema(() if request.must_answer else request.tools)
                schema_if_held = schema if self._constrains else None
                return replace(question, system="", messages=messages, schema=schema_if_held)

    def _sampling(self, failures: int) -> dict[str, float]:
        """The user's values over the publisher's. After a failure, the same draws would fail again."""
        chosen = {name: getattr(self._settings, name) for name in ("temperature", "top_p", "seed")}
        sampling = {} if self._wire.service.hosted else dict(self._offer.traits.sampling)
        sampling |= {name: value for name, value in chosen.items() if value is not None}
        if (
            self._tool_mode == "code"
            and self._wire.service.grammars
            and not failures
            and chosen["temperature"] is None
        ):
            sampling["min_p"] = FIRST_TRY_MIN_P
        if "seed" in sampling:
            sampling["seed"] += failures
        if failures and "temperature" in sampling:
            sampling["temperature"] = max(sampling["temperature"], RETRY_TEMPERATURE)
        return sampling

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
                self._adopt(replace(self._offer, context=error.window))
                yield Retrying(f"The server has room for only {error.window:,} tokens.")
            case TemplateError() if self._settings.tool_mode == "auto" and self._tool_mode == "native":
                self._adopt(replace(self._offer, tools=False))
                yield Retrying("The model's template failed.")
                yield Notice(f"Tool calls travel as code from here on. The server said: {error.said[-200:]}")
            case SchemaError() if self._tool_mode != "native" and self._constrains:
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

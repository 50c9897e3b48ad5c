"""A model behind a server: discovery, tool modes and recovery, the same for every protocol."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace

from codegem_jupyter.errors import ContextOverflowError, ModelError, unknown
from codegem_jupyter.events import Emit, Event, Notice, Progress, Retrying, TextDelta, ThinkingDelta
from codegem_jupyter.messages import Image, Reply, Request, Usage, UserMessage
from codegem_jupyter.models import errors
from codegem_jupyter.models.base import Capabilities, Model
from codegem_jupyter.models.protocols.client import (
    LOCAL_CONTEXT,
    LOCAL_OUTPUT,
    ChatRequest,
    Client,
    Draft,
    ModelInfo,
)
from codegem_jupyter.models.replies import code_tools, json_tools, validate
from codegem_jupyter.models.replies.hints import Hints
from codegem_jupyter.models.replies.prepare import Fit, prepare
from codegem_jupyter.models.replies.unparsed import MarkupHider
from codegem_jupyter.models.replies.validate import REPAIRS
from codegem_jupyter.models.retry import Backoff
from codegem_jupyter.settings import Settings, ToolMode

QUIET_SECONDS = 2  # that a server may take to describe a model, before the user is told
RETRY_TEMPERATURE = 0.9
FIRST_TRY_MIN_P = 0.4  # in code, a token far less likely than the best is mostly a mistake


@dataclass
class Tries:
    """What has been tried for one reply."""

    thinking: bool
    advice: str = ""
    repairs: int = 0
    quota_waits: int = 0
    spent: Usage = field(default_factory=Usage)
    backoff: Backoff = field(default_factory=Backoff)


class ServedModel(Model):
    def __init__(self, client: Client, name: str, settings: Settings) -> None:
        self.name = f"{client.provider.name}/{name}".rstrip("/")
        self.capabilities = Capabilities(LOCAL_CONTEXT, LOCAL_OUTPUT)
        self._info = ModelInfo(name)
        self._client = client
        self._settings = settings
        self._started = False
        self._constrains = True  # whether the server can hold a reply to a schema
        self._must_think = False
        self._refused_images: frozenset[Image] = frozenset()
        self._hints = Hints(client.provider)
        self._check_location()

    async def start(self, emit: Emit) -> None:
        backoff = Backoff()
        while not self._started:
            waiting = Progress(f"Waiting for {self.name}")
            telling = asyncio.get_running_loop().call_later(QUIET_SECONDS, emit, waiting)
            try:
                self._adopt(await self._discover())
            except errors.BusyError as error:
                telling.cancel()
                await backoff.wait(error, emit)
            finally:
                telling.cancel()
        self._hints.check_thinking(self._info, self._settings.thinking, emit)

    async def complete(self, request: Request, emit: Emit) -> Reply:
        tries = Tries(self._thinks())
        while True:
            chat, draft = self._chat_request(request, tries), self._draft(emit)
            try:
                with self._client.connection.understood():
                    await self._client.exchange(chat, draft)
                self._hints.check_counts(chat, draft.usage, emit)
                reply = validate.reply_from(draft, chat, request, repairs=tries.repairs)
            except ModelError as error:
                tries.spent += draft.usage
                await self._recover(error, request, tries, emit)
                continue
            if draft.ending == "length":
                emit(Notice("The answer was cut off at the model's output limit. Ask it to go on."))
            elif tries.repairs == REPAIRS and not draft.text and not draft.calls:
                emit(Notice("The model gave no answer, so this is its thinking."))
            return replace(reply, model=self.name, usage=tries.spent + draft.usage)

    async def read_ahead(self, request: Request) -> Usage:
        """Fill the server's cache with all that comes before the first prompt."""
        chat = self._chat_request(replace(request, messages=[UserMessage("?")]), Tries(self._thinks()))
        await self._client.exchange(replace(chat, limits=replace(chat.limits, output=1)), draft := Draft())
        return draft.usage

    async def aclose(self) -> None:
        await self._client.connection.aclose()

    # Discovery

    async def _discover(self) -> ModelInfo:
        name = self._info.name or await self._default_name()
        try:
            with self._client.connection.understood():
                return await self._client.describe(name)
        except errors.NotFoundError:
            await self._check_name(name)
        return ModelInfo(name)  # a gateway may offer nothing but chat

    async def _default_name(self) -> str:
        with self._client.connection.understood():
            if models := await self._client.models():
                return self._client.best(models).name
        raise ModelError(f"{self._client.provider.title} has no chat model. {self._client.how_to_add()}")

    async def _check_name(self, name: str) -> None:
        """Raise if the server lists its models, and this one is not among them."""
        unlisted = (errors.RefusedError, errors.BadKeyError, errors.ServerError)
        with suppress(*unlisted), self._client.connection.understood():
            names = [info.name for info in await self._client.models()]
            if name not in names:
                raise ModelError(f"{unknown('model', name, names)} {self._client.how_to_add(name)}") from None

    def _adopt(self, info: ModelInfo) -> None:
        self._info, self.name = info, f"{self._client.provider.name}/{info.name}"
        self._check_location()
        self.capabilities = self._client.capabilities(info)
        if info.tools is False and self._tool_mode == "native":
            raise ModelError(f"{self.name} has no native tool calls. Set tool_mode to auto, code or json.")
        self._started = True

    @property
    def _tool_mode(self) -> ToolMode:
        return self.capabilities.tool_mode

    def _check_location(self) -> None:
        if self._settings.local_only and self._info.in_cloud:
            raise ModelError(f"local_only is on, and {self.name} runs in a cloud. Choose a local model.")

    def _thinks(self) -> bool:
        if self._must_think:
            return True
        if self._settings.thinking == "auto":
            return self.capabilities.thinking and self._tool_mode == "native" and not self._info.gemma
        return self._settings.thinking != "off" and self._info.thinking is not False

    # One try

    def _draft(self, emit: Emit) -> Draft:
        """One that shows the user no markup and no JSON."""
        reader = json_tools.AnswerReader if self._tool_mode == "json" else MarkupHider
        visible = reader()

        def show(event: Event) -> None:
            nonlocal visible
            visible = reader() if isinstance(event, Retrying) else visible
            validate.check_reserved_tokens(draft.thinking if isinstance(event, ThinkingDelta) else draft.text)
            if not isinstance(event, TextDelta):
                emit(event)
            elif text := visible.feed(event.text):
                emit(TextDelta(text))
                if self._tool_mode == "code" and "\n" in text:
                    validate.check_looping(draft)

        draft = Draft(show)
        return draft

    def _chat_request(self, request: Request, tries: Tries) -> ChatRequest:
        # Gemma 4's template puts a call's narration after its results, where it ends the turn.
        narration = self._info.gemma < 4
        fit = Fit(self.capabilities.vision, self._tool_mode, narration, self._refused_images)
        messages = list(prepare(request.messages, fit))
        chat = ChatRequest(self._info, self.capabilities, request.system, messages, thinking=tries.thinking)
        chat = replace(chat, sampling=self._sampling(request.attempt + tries.repairs))
        chat = chat.with_advice(tries.advice) if tries.advice else chat
        match self._tool_mode:
            case "native":
                return replace(chat, tools=request.tools)
            case "code":
                can_constrain = self._constrains and self._client.provider.grammars and not tries.thinking
                return code_tools.fitted(chat, request, can_constrain=can_constrain)
            case "json":
                messages = json_tools.with_instructions(chat.messages, request.system, request.tools)
                schema = json_tools.reply_schema(() if request.must_answer else request.tools)
                schema_if_held = schema if self._constrains else None
                return replace(chat, system="", messages=messages, schema=schema_if_held)

    def _sampling(self, failures: int) -> dict[str, float]:
        """The user's values over the publisher's. After a failure, the same draws would fail again."""
        chosen = {name: getattr(self._settings, name) for name in ("temperature", "top_p", "seed")}
        sampling = {} if self._client.provider.hosted else dict(self._info.traits.sampling)
        sampling |= {name: value for name, value in chosen.items() if value is not None}
        is_first_draw = not failures and chosen["temperature"] is None
        if is_first_draw and self._tool_mode == "code" and self._client.provider.grammars:
            sampling["min_p"] = FIRST_TRY_MIN_P
        if "seed" in sampling:
            sampling["seed"] += failures
        if failures and "temperature" in sampling:
            sampling["temperature"] = max(sampling["temperature"], RETRY_TEMPERATURE)
        return sampling

    # Between tries

    async def _recover(self, error: ModelError, request: Request, tries: Tries, emit: Emit) -> None:
        """Prepare the next try, or raise."""
        match error:
            case errors.TokenQuotaError():
                self._fit_quota(error, request, tries, emit)
                await tries.backoff.wait(error, emit)
            case errors.BusyError():
                await tries.backoff.wait(error, emit)
            case errors.BadReplyError():
                emit(self._repair(error, tries))
            case errors.WindowError() if error.window < self.capabilities.context:
                self._adopt(replace(self._info, context=error.window))
                emit(Retrying(f"The server has room for only {error.window:,} tokens."))
            case errors.TemplateError() if self._settings.tool_mode == "auto" and self._tool_mode == "native":
                self._adopt(replace(self._info, tools=False))
                emit(Retrying("The model's template failed."))
                emit(Notice(f"Tool calls travel as code from here on. The server said: {error.said[-200:]}"))
            case errors.SchemaError() if self._tool_mode != "native" and self._constrains:
                self._constrains = False
                emit(Retrying("The server cannot hold a reply to a schema, so CodeGem checks it alone."))
            case errors.RefusedError() if error.blames_an_image and (images := self._images_sent(request)):
                self._refused_images |= images  # they stay in the history, and would fail every request
                emit(Retrying("The server refused an image."))
                emit(Notice(f"The model goes on without the images. The server said: {error.said[-200:]}"))
            case errors.NotFoundError():
                await self._check_name(self._info.name)
                raise error
            case errors.RefusedError() if change := self._client.adapt(error):
                emit(change)
            case _:
                raise error

    def _fit_quota(self, error: errors.TokenQuotaError, request: Request, tries: Tries, emit: Emit) -> None:
        """Narrow the window to the quota, and raise if the request is too long for waiting to help."""
        quota = f"The key's quota is {error.limit:,} input tokens a minute"
        window = error.limit + min(self.capabilities.output, error.limit // 3)  # the reply does not count
        if window < self.capabilities.context:
            self._adopt(replace(self._info, context=window))
            emit(Notice(f"{quota}, so the conversation is kept shorter than that."))
        # The estimate is low, so a request that is still refused after two waits may be too long after all.
        fits = error.limit if tries.quota_waits < 2 else error.limit // 4
        if validate.estimate_tokens(request.messages) > fits:
            raise ContextOverflowError(f"{quota}. Shorten the prompt, or choose another model.")
        tries.quota_waits += 1

    def _images_sent(self, request: Request) -> set[Image]:
        images = {image for it in request.messages if not isinstance(it, Reply) for image in it.images}
        return images - self._refused_images if self.capabilities.vision else set()

    def _repair(self, error: errors.BadReplyError, tries: Tries) -> Retrying:
        if tries.repairs == REPAIRS:
            raise errors.BadReplyError(f"{error} It was asked {REPAIRS + 1} times. {error.cure}") from None
        if isinstance(error, errors.ReservedTokenError) and self.capabilities.thinking:
            # For later requests too: each switch makes the server read the whole prompt again.
            tries.thinking = self._must_think = True
        elif error.thinking is False or (error.thinking and self.capabilities.thinking and not tries.repairs):
            tries.thinking = error.thinking
        tries.repairs += 1
        tries.advice = error.advice
        return Retrying(str(error))

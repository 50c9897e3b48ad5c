"""The ways in which a request fails, told apart by what can be done about them."""

import json
import re
from typing import Any

from codegem_jupyter.errors import ContextOverflowError, ModelError
from codegem_jupyter.models.providers import Provider


class UnreachableError(ModelError):
    """Nothing answers at the address."""


class BusyError(ModelError):
    """The same request may succeed later: after `delay` seconds, if the server says so."""

    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class LoadingError(BusyError):
    """The server is still reading the model."""


class ServerError(BusyError):
    """A host has failed, and does not say why."""


class TokenQuotaError(BusyError):
    """This minute's input tokens are used up. A request of more than `limit` of them will never pass."""

    def __init__(self, message: str, delay: float | None, limit: int) -> None:
        super().__init__(message, delay)
        self.limit = limit


class BadKeyError(ModelError):
    """The server does not accept the key, at least for this route."""


class RefusedError(ModelError):
    """The server will refuse this request however often it is sent."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said  # the server's own words

    @property
    def blames_an_image(self) -> bool:
        return bool(_IMAGE.search(self.said))


class NotFoundError(RefusedError):
    """The server has no such model, or no such route."""


class TemplateError(RefusedError):
    """The server cannot render tools, or these roles, for this model."""


class SchemaError(TemplateError):
    """The server cannot hold a reply, or a call's arguments, to a schema."""


class WindowError(ContextOverflowError):
    """An overflow at which the server has named the size of its window."""

    def __init__(self, message: str, window: int) -> None:
        super().__init__(message)
        self.window = window


class BadReplyError(ModelError):
    """The reply is of no use, but another may be if the model is given `advice`."""

    def __init__(self, reason: str, advice: str = "", cure: str = "", thinking: bool | None = None) -> None:
        super().__init__(reason)
        self.advice = advice
        self.cure = cure or "Rephrase the prompt, or choose another model."  # for the user, if all tries fail
        self.thinking = thinking  # how to switch it for the next try


class ReservedTokenError(BadReplyError):
    """Some builds of Gemma 4 write nothing but reserved tokens while thinking is off."""

    def __init__(self) -> None:
        cure = "Update the server, or choose another build of the model."
        super().__init__("The model wrote reserved tokens in place of an answer.", cure=cure, thinking=True)


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


# Statuses say little: local servers answer 500 to permanent faults, and some answer 200 to all.
_OVERFLOW = _any_of(
    r"exceed\w* (the )?(available |maximum )?context",
    "maximum context length",
    "context_length_exceeded",
    "context (size|length|window) (has been |was |is )?(exceeded|full)",
    "greater than the context length",
    "context length of only",
    "exceeds the maximum number of tokens",
    "longer than the maximum model length",
    "prompt (is )?too long",
    "request (payload size exceeds|too large)",
)
_WINDOW = re.compile(r"(?:context (?:size \(|length is |length of only )|\(TPM\): Limit )(\d{3,9})\b")
_TEMPLATE = _any_of(
    "jinja",
    "roles must alternate",
    "parser for this template",
    "template: ",
    "does not support tools",
    "no endpoints found that support tool use",
    "enable-auto-tool-choice",
    "system role not supported",
    "(function calling|developer instruction) is not enabled",
)
_SCHEMA = _any_of(
    "json mode is not enabled", "response_format", "failed to parse grammar", "json schema", "resolving ref"
)
_UNPARSED_CALL = _any_of("error parsing tool call", "failed to parse input at pos")
_IMAGE = _any_of("image", "multimodal")
_BAD_KEY = _any_of("api key not valid", "api key expired")
_TOKEN_QUOTA = re.compile(r"input_token_count, limit: (\d+)")

_BUSY_STATUSES = {408, 429, 502, 503, 504, 529}
_BUSY_STATUSES_WHEN_HOSTED = {499, 500}

SMALLER_CALL = "Your last tool call could not be parsed. Send it again, shorter and with plain quoting."


def classify(provider: Provider, status: int, body: Any, retry_after: float | None = None) -> ModelError:
    """The error for a server's complaint: `body` is its JSON, or its text."""
    error = _error_object(body)
    said = " ".join(str(error.get("message") or json.dumps(error)).split())
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        said += f": {' '.join(str(metadata['raw']).split())}"  # OpenRouter's quote of the host behind it
    if status == 200 and isinstance(error.get("code"), int):
        status = error["code"]
    quoted = said if len(said) <= 400 else f"{said[:150]} … {said[-250:]}"
    message = f"{provider.title} answered {status}: {quoted.rstrip('.')}."

    if status == 413 or _OVERFLOW.search(f"{said} {error.get('code')}"):
        return _overflow(message, said)
    if status == 401 or _BAD_KEY.search(said):
        return BadKeyError(f"{message} Check {' or '.join(provider.key_variables) or 'its access rules'}.")
    if status == 402 or "insufficient_quota" in (error.get("code"), error.get("type")):
        return ModelError(f"{message} Waiting will not help: add credit, or choose another model.")
    if status in _BUSY_STATUSES or (provider.hosted and status in _BUSY_STATUSES_WHEN_HOSTED):
        return _busy(provider, message, said, error.get("details"), retry_after)
    if refusal := _known_refusal(status, message, said):
        return refusal
    # It may be a host, whose 500 passes, or a local server, which gives one for an image.
    if provider.is_generic and status >= 500 and not _IMAGE.search(said):
        return ServerError(message, retry_after)
    return RefusedError(f"{message}{_cure(error, said)}", said)


def _known_refusal(status: int, message: str, said: str) -> ModelError | None:
    if _UNPARSED_CALL.search(said):
        return BadReplyError(message, SMALLER_CALL, "Try tool_mode json.")
    if _SCHEMA.search(said):
        return SchemaError(f"{message} Set tool_mode to auto.", said)
    if _TEMPLATE.search(said):
        return TemplateError(
            f"{message} Set tool_mode to code or auto, or update the model's template.", said
        )
    if status in (404, 405, 501):
        return NotFoundError(f"{message} Check the model's name and base_url.", said)
    return None


def _error_object(body: Any) -> dict[str, Any]:
    """Errors come nested, flat, in an array, or as bare text."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body or "no reason given"}


def _overflow(message: str, said: str) -> ContextOverflowError:
    message += " Shorten the prompt, or give the model a larger context."
    window = _WINDOW.search(said)
    return WindowError(message, int(window[1])) if window else ContextOverflowError(message)


def _busy(provider: Provider, message: str, said: str, details: Any, delay: float | None) -> ModelError:
    details = json.dumps(details)
    # These two name a delay too, after which they fail again.
    if re.search(r"limit: 0\b", said):
        return ModelError(
            f"{provider.title} gives this key no quota for this model, and waiting will not help. "
            "Enable billing for the key's project, or choose another model."
        )
    if "PerDay" in details or "free-models-per-day" in said:
        return ModelError(
            f"{provider.title} has no quota left today for this model. The conversation is kept: "
            "go on tomorrow, enable billing, or choose another model."
        )
    if "loading model" in said.lower():
        return LoadingError(f"{provider.title} is loading the model")
    told = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', details)
    delay = float(told[1]) if told else delay
    if quota := _TOKEN_QUOTA.search(said):
        return TokenQuotaError(message, delay, int(quota[1]))
    return BusyError(message, delay)


def _cure(error: dict[str, Any], said: str) -> str:
    if error.get("status") == "FAILED_PRECONDITION":
        return " The free tier may not be offered where you are: enable billing for the key's project."
    if "unable to load runner" in said:
        return " Update Docker Model Runner: an old one cannot load Gemma 4."
    if re.search(r"thinking[ _]?(level|config|budget)|reasoning_effort", said, re.IGNORECASE):
        return " Choose another value for the setting `thinking`, or `auto`."
    return " `doctor` checks the set-up."

"""What one OpenAI-compatible host accepts. No listing tells, so it is learnt from the host's refusals."""

import re

from codegem_jupyter.events import Notice, Retrying
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.protocols.gemini_history import UNSIGNED
from codegem_jupyter.models.protocols.openai_extras import CALL_FIELDS

# A request is of use without these. The user is told where one stands for a setting.
_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "seed": "seed", "reasoning_effort": "thinking"}
_OPTIONAL = {*_SETTINGS, "top_k", "min_p", "stream_options", "chat_template_kwargs", "return_progress"}
_NEEDED_IN_MESSAGE = {"role", "content", "tool_calls", "tool_call_id"}

_MOST_OUTPUT = re.compile(r"max_(?:completion_)?tokens\b.*?(?:at most|less than or equal to) `?(\d+)")
_NO_EFFORT = re.compile(r"set reasoning_effort to .?none")
_SIGNATURE = re.compile(r"thought[ _]?signature", re.IGNORECASE)


class Dialect:
    """Each change is made once, so a host that goes on refusing ends the request."""

    def __init__(self) -> None:
        self._output_field = "max_tokens"
        self._most_output = 0
        self._forced: JSONObject = {}
        self._stand_in_signatures = False
        self._dropped: set[str] = set()
        self._droppable: set[str] = set()  # in the latest request

    def fit(self, body: JSONObject) -> JSONObject:
        self._droppable = set()
        body = self._pruned(body, body.keys() & _OPTIONAL) | self._forced
        output, messages = body.pop("max_tokens"), body.pop("messages")
        body[self._output_field] = min(output, self._most_output or output)
        return body | {"messages": [self._fit_message(message) for message in messages]}

    def adapt(self, said: str) -> Notice | Retrying | None:
        """Change what the host's words are about, and say so; or nothing, if they name nothing to change."""
        if (most := _MOST_OUTPUT.search(said)) and not self._most_output and int(most[1]):
            self._most_output = int(most[1])
            return Retrying(f"The model writes at most {self._most_output:,} tokens at a time.")
        if "max_completion_tokens" in said and self._output_field == "max_tokens":
            self._output_field = "max_completion_tokens"
            return Retrying("The server wants max_completion_tokens in place of max_tokens.")
        if _NO_EFFORT.search(said) and not self._forced:
            self._forced = {"reasoning_effort": "none"}
            return Notice("This server cannot combine thinking with tools, so thinking is off.")
        if _SIGNATURE.search(said):
            return self._adapt_signatures()
        named = {name for name in self._droppable if re.search(rf"\b{re.escape(name)}\b", said)}
        self._dropped |= named
        if settings := [f"`{setting}`" for name, setting in _SETTINGS.items() if name in named]:
            return Notice(f"The server refused {' and '.join(settings)}, so the model's default holds.")
        return Retrying(f"The server refused {', '.join(sorted(named))}.") if named else None

    def _adapt_signatures(self) -> Retrying | None:
        """First sign the calls that Gemini did not make; if it still objects, give up its own signatures."""
        if self._stand_in_signatures:
            if "extra_content" not in self._droppable:
                return None
            self._dropped.add("extra_content")
        self._stand_in_signatures = True
        return Retrying("Gemini refused the history's signatures; it goes again with stand-ins.")

    def _fit_message(self, message: JSONObject) -> JSONObject:
        message = self._pruned(message, message.keys() - _NEEDED_IN_MESSAGE)
        if calls := [self._pruned(call, call.keys() - CALL_FIELDS) for call in message.get("tool_calls", ())]:
            if self._stand_in_signatures:
                calls[0].setdefault("extra_content", {"google": {"thought_signature": UNSIGNED}})
            message["tool_calls"] = calls
        return message

    def _pruned(self, fields: JSONObject, optional: set[str]) -> JSONObject:
        self._droppable |= optional - self._dropped
        return {name: value for name, value in fields.items() if name not in optional & self._dropped}

"""What a server does not say, but its counts and abilities give away. Each thing is told once."""

from codegem_jupyter.events import Emit, Notice
from codegem_jupyter.messages import Usage
from codegem_jupyter.models.protocols.client import ChatRequest, ModelInfo
from codegem_jupyter.models.providers import Provider
from codegem_jupyter.models.replies import validate
from codegem_jupyter.settings import Thinking

_LONG_PROMPT = 2048
_MISSES = 3


class Hints:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._told: set[str] = set()
        self._misses = 0

    def check_thinking(self, model: ModelInfo, wanted: Thinking, emit: Emit) -> None:
        if wanted not in ("auto", "off") and model.thinking is False:
            self._once(f"{model.name} cannot think, so the setting `thinking` has no effect.", emit)
        elif wanted != "auto" and self._provider.ignores_thinking:
            self._once(f"{self._provider.title} ignores the setting `thinking`: use its own switch.", emit)

    def check_counts(self, chat: ChatRequest, usage: Usage, emit: Emit) -> None:
        """Raises where the server has answered a prompt that cannot have fitted."""
        title = self._provider.title
        if self._provider.truncates and usage.prompt:
            sent = validate.estimate_tokens(chat.messages)
            if sent > chat.limits.context and usage.prompt < sent / 2:
                raise validate.overflow(chat)
            if sent > _LONG_PROMPT and usage.prompt < sent / 3:
                cure = "Update it, or set `context` to what it really allocates."
                self._once(
                    f"{title} counted far fewer tokens than it was sent, and may have dropped some. {cure}",
                    emit,
                )
        missed = usage.prompt > _LONG_PROMPT and usage.cached < usage.prompt / 10
        self._misses = self._misses + 1 if missed else 0
        if self._misses == _MISSES and self._provider.cache_cure and chat.model.gemma:
            self._once(f"{title} reads the whole prompt at every step. {self._provider.cache_cure}", emit)

    def _once(self, text: str, emit: Emit) -> None:
        if text not in self._told:
            self._told.add(text)
            emit(Notice(text))

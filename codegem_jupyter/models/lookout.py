"""What a server does not say, but its counts and abilities give away. Each thing is told once."""

from collections.abc import Iterator

from codegem_jupyter.events import Notice
from codegem_jupyter.messages import Usage
from codegem_jupyter.models import judge
from codegem_jupyter.models.services import Service
from codegem_jupyter.models.wire import Offer, Question
from codegem_jupyter.settings import Thinking

_LONG_PROMPT = 2048
_MISSES = 3


class Lookout:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._told: set[str] = set()
        self._misses = 0

    def check_thinking(self, model: Offer, wanted: Thinking) -> Iterator[Notice]:
        if wanted not in ("auto", "off") and model.thinking is False:
            yield from self._once(f"{model.name} cannot think, so the setting `thinking` has no effect.")
        elif wanted != "auto" and self._service.provider == "lmstudio":
            yield from self._once("LM Studio ignores the setting `thinking`: use the switch in the app.")

    def check_truncation(self, question: Question, usage: Usage) -> Iterator[Notice]:
        """Raises where the server has answered a prompt that cannot have fitted."""
        if not self._service.truncates or not usage.prompt:
            return
        sent = judge.estimate_tokens(question.messages)
        if sent > question.limits.context and usage.prompt < sent / 2:
            raise judge.overflow(question)
        if sent > _LONG_PROMPT and usage.prompt < sent / 3:
            yield from self._once(
                f"{self._service.title} counted far fewer tokens than it was sent, and may have dropped "
                "some. Update it, or set `context` to what it really allocates."
            )

    def check_cache(self, question: Question, usage: Usage) -> Iterator[Notice]:
        if self._service.provider != "llamacpp" or not question.model.gemma:
            return
        missed = usage.prompt > _LONG_PROMPT and usage.cached < usage.prompt / 10
        self._misses = self._misses + 1 if missed else 0
        if self._misses == _MISSES:
            yield from self._once("llama.cpp reads the whole prompt at every step. Start it with --swa-full.")

    def _once(self, text: str) -> Iterator[Notice]:
        if text not in self._told:
            self._told.add(text)
            yield Notice(text)

"""A user who notes every event, and answers questions from a list."""

from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.user import Console
from codegem_jupyter.events import Notice


class Watcher(Console):
    def __init__(self, *answers):
        self.events, self.questions, self._answers = [], [], list(answers)

    def show(self, event):
        self.events.append(event)

    def ask(self, question):
        self.questions.append(question)
        return self._answers.pop(0) if self._answers else None

    @property
    def notices(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Notice))

    def run(self, agent, prompt, **details):
        return run_blocking(lambda user: agent.take_turn(Prompt(prompt, **details), user), self)

"""A stand-in for the Hugging Face Hub, with other bytes in place of the default weights."""

import hashlib
from dataclasses import replace

from codegem_jupyter.models.local.weights import DEFAULT, WEIGHTS
from support.fake_server import LoopbackServer, Response, whole


class FakeHub(LoopbackServer):
    def __init__(self, content):
        super().__init__()
        self.content = content
        self.weights = replace(
            WEIGHTS[DEFAULT], size=len(content), sha256=hashlib.sha256(content).hexdigest()
        )
        self.mishaps = []  # responses to give before the right one

    def respond(self, received):
        if received.path != "/storage":
            facts = {"x_linked_etag": self.weights.sha256, "x_linked_size": str(len(self.content))}
            return whole("", 302, location=f"{self.root}/storage", x_repo_commit="c0ffee", **facts)
        start = int(received.headers["range"].removeprefix("bytes=").rstrip("-"))
        return self.mishaps.pop(0) if self.mishaps else Response([self.content[start:]], 206)


def hub_with(content, monkeypatch):
    hub = FakeHub(content)
    monkeypatch.setenv("HF_ENDPOINT", hub.root)
    monkeypatch.setitem(WEIGHTS, DEFAULT, hub.weights)
    monkeypatch.setattr("codegem_jupyter.models.retry.FIRST_DELAY", 0.002)
    return hub

import re
import zlib

import pytest
from support.fake_server import LoopbackServer, whole

from codegem_jupyter.retrieval import CodeIndex

SYNONYMS = {"automobile": "car", "vehicle": "car"}


class FakeEncoder(LoopbackServer):
    """A stand-in for an embedding server: a vector counts a text's words, and knows two synonyms."""

    def __init__(self):
        super().__init__()
        self.texts = []  # all that it has embedded, in order
        self.reply = None  # (status, body), in place of vectors
        self.before_reply = lambda texts: None

    def respond(self, received):
        texts = received.body.get("input", [])
        self.before_reply(texts)
        if self.reply:
            return whole(self.reply[1], self.reply[0])
        self.texts += texts
        return whole(
            {"data": [{"index": at, "embedding": embed(text)} for at, text in enumerate(texts)][::-1]}
        )


def embed(text):
    vector = [0.001] * 256
    for word in re.findall("[a-z]+", text.lower()):
        vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % 256] += 1
    return vector


@pytest.fixture
def encoder():
    with FakeEncoder() as server:
        yield server


@pytest.fixture
def write(project):
    def write(files):
        for name, content in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def open_index(project):
    """Opens indexes of the project, with no encoder unless one is named, and closes them afterwards."""
    opened = []

    def open_index(scope=None, **settings):
        opened.append(CodeIndex(project, scope, **{"embedding_model": "none"} | settings))
        return opened[-1]

    yield open_index
    for index in opened:
        index.close()


@pytest.fixture
def index(open_index):
    return open_index()


@pytest.fixture
def open_hybrid(open_index, encoder):
    return lambda **settings: open_index(
        **{"embedding_model": "fake", "embedding_url": encoder.root} | settings
    )

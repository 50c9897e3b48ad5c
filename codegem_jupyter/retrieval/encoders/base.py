"""What every encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval.chunks import Passage
from codegem_jupyter.settings import Settings

# Queries, or else passages: the two kinds are never mixed in a batch.
Batch = Sequence[str] | Sequence[Passage]


class Encoder(ABC):
    """One thread at a time may encode. `close` may come from another, and makes that call fail."""

    def __init__(self, model: str, settings: Settings, server: str = "") -> None:
        self.model = model
        self.dimensions = settings.embedding_dimensions
        # Vectors can be compared only within one space.
        self.space = f"{model} {self.dimensions} {server}".rstrip()
        self.is_warm = False  # it has answered, and has not been closed since

    def check_installed(self) -> None:  # noqa: B027
        """Raise if a library is missing."""

    def is_downloaded(self) -> bool:
        return True

    def load(self) -> None:  # noqa: B027
        """Get ready to encode. Nothing else downloads a model."""

    def encode(self, batch: Batch) -> NDArray[np.float32]:
        """A unit vector for each text, cut or padded to the chosen length."""
        try:
            whole = np.array(self._encode(batch), np.float32)
            vectors = np.zeros((len(batch), self.dimensions), np.float32)
            vectors[:, : whole.shape[1]] = whole[:, : self.dimensions]
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            is_sound = len(whole) == len(batch) and np.isfinite(lengths).all() and lengths.all()
        except (LookupError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise CodeGemError(
                f"{self.model} gave no usable vectors. Set embedding_model to an embedding model."
            )
        self.is_warm = True
        vectors /= lengths
        return vectors

    @abstractmethod
    def _encode(self, batch: Batch) -> ArrayLike: ...

    def close(self) -> None:
        """Free what the encoder holds. A later call takes it up again."""
        self.is_warm = False


def is_gemma(model: str) -> bool:
    return "embeddinggemma" in model.lower()


def prompts(batch: Batch, gemma: bool) -> list[str]:
    """The texts to tokenise. EmbeddingGemma was trained with these prefixes."""
    query, passage = ("task: code retrieval | query: {}", "title: {} | text: {}") if gemma else ("{}", "{1}")
    return [
        query.format(item) if isinstance(item, str) else passage.format(item[0] or "none", item[1])
        for item in batch
    ]

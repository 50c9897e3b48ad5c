"""The Gemma 4 weights that CodeGem can download, each pinned by its checksum."""

from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter.errors import ModelError, unknown
from codegem_jupyter.folders import data_folder


@dataclass(frozen=True)
class Weights:
    name: str
    repository: str
    revision: str
    file: str
    size: int
    sha256: str

    @property
    def path(self) -> Path:
        """A file is here only once it has been verified."""
        return data_folder() / "models" / self.name / self.file

    @property
    def gigabytes(self) -> str:
        return f"{self.size / 1e9:.1f} GB"


_TABLE = (
    Weights(
        "gemma-4-e2b",
        "google/gemma-4-E2B-it-qat-q4_0-gguf",
        "675cff42a74c774d6cb76f76d8eacb49b48c9b93",
        "gemma-4-E2B_q4_0-it.gguf",
        3_349_516_256,
        "fa401b55b07ee70a54c6dae3903c783a6e65064312529ea57175cb5f8dec6634",
    ),
    Weights(
        "gemma-4-e4b",
        "google/gemma-4-E4B-it-qat-q4_0-gguf",
        "main",
        "gemma-4-E4B_q4_0-it.gguf",
        5_154_941_280,
        "676c35070db6dbe52f93e9c864ee0fba4eddea94b9c875d9cb10daff453fbaee",
    ),
    Weights(
        "gemma-4-26b-a4b",
        "google/gemma-4-26B-A4B-it-qat-q4_0-gguf",
        "d1c082be9cf3c8a514acf63b8761f4b41935842e",
        "gemma-4-26B_q4_0-it.gguf",
        14_439_363_584,
        "3eca3b8f6d7baf218a7dd6bba5fb59a56ee25fe2d567b6f5f589b4f697eca51d",
    ),
)

CATALOGUE = {weights.name: weights for weights in _TABLE}
DEFAULT = "gemma-4-e2b"


def find_weights(name: str) -> Weights:
    if weights := CATALOGUE.get(name.lower().removeprefix("embedded/")):
        return weights
    raise ModelError(unknown("model", name, CATALOGUE))

"""The weights that CodeGem can download, each pinned by its checksum."""

import re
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
    sha256: str  # empty for a file that the Hub is yet to describe, and for one that is built here
    sources: tuple["Weights", ...] = ()  # the publisher's files, from which this one is built

    @property
    def path(self) -> Path:
        """A file is here only once it has been verified."""
        return data_folder() / "models" / self.name.replace("/", "--") / Path(self.file).name

    @property
    def gigabytes(self) -> str:
        return f"{(sum(source.size for source in self.sources) or self.size) / 1e9:.1f} GB"


_SMOLLM3 = ("smollm3-3b", "HuggingFaceTB/SmolLM3-3B", "fcdab600285a1a9288ed2b08a38e2499bb9cca79")
_SMOLLM3_FILES = {
    "config.json": (1_915, "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1"),
    "chat_template.jinja": (5_572, "a67c8ce5792ac7cabbdd2c00d55bcea8e5f634408502ac27473e5a02366cab39"),
    "tokenizer.json": (17_208_819, "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005"),
    "model-00001-of-00002.safetensors": (
        4_966_315_264,
        "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
    ),
    "model-00002-of-00002.safetensors": (
        1_183_919_744,
        "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
    ),
}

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
        "4b4a2c1d584be7264f87aac328a1bc739ce81b6c",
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
    Weights(
        *_SMOLLM3,
        "smollm3-3b-q4_0.gguf",
        1_900_000_000,
        "",
        tuple(Weights(*_SMOLLM3, file, *facts) for file, facts in _SMOLLM3_FILES.items()),
    ),
)

WEIGHTS = {weights.name: weights for weights in _TABLE}
DEFAULT = "gemma-4-e2b"
REFERENCE = "smollm3-3b"  # the published scores are this one's
_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/(\w[\w.+-]*(?:/\w[\w.+-]*)*\.gguf)", re.ASCII | re.IGNORECASE)


def on_the_hub(name: str) -> Weights | None:
    """`OWNER/REPOSITORY/FILE.gguf`, unless it starts in a folder here."""
    if (found := _HUB_FILE.fullmatch(name)) and not Path(name.partition("/")[0]).is_dir():
        return Weights(name, found[1], "main", found[2], 0, "")
    return None


def find_weights(name: str) -> Weights:
    name = name.removeprefix("embedded/")
    if weights := WEIGHTS.get(name.lower()) or on_the_hub(name):
        return weights
    raise ModelError(unknown("model", name, WEIGHTS))

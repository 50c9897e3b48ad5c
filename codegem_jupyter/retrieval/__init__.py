"""Search of a project's code by words and by meaning."""

from codegem_jupyter.retrieval.index import CodeIndex
from codegem_jupyter.retrieval.results import Coverage, FileRow, Hit, Results

__all__ = ["CodeIndex", "Coverage", "FileRow", "Hit", "Results"]

"""Which files are indexed, and how each kind becomes chunks."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.notebook.view import fold_payloads
from codegem_jupyter.retrieval.chunks import Chunk, python_chunks, window_chunks
from codegem_jupyter.secrets import Secrets, is_credentials_file
from codegem_jupyter.workspace.walk import walk

CODE = """
    bash c cc cjs clj cljs cmake cpp cs css cts cu cuh cxx dart do el elm erl ex exs f f90 fish fs go
    gradle graphql groovy h hh hpp hrl hs java jl js jsx kt kts lisp lua m mjs mk ml mli mm mts nim nix
    php pl pm proto ps1 pxd py pyi pyx r rb rs sas scala scss sh sol stan svelte swift tf ts tsx v vue
    zig zsh cmakelists.txt dockerfile gemfile justfile makefile rakefile snakefile
"""
PROSE = "adoc markdown md mdx org qmd readme rmd rst tex"
# Small files of these kinds are written by hand; large ones are data.
SETTINGS = "cfg conf html ini j2 jinja package.json sql toml txt yaml yml"
MINIFIABLE = ("cjs", "css", "html", "js", "mjs")

LARGEST = (
    dict.fromkeys(f"{CODE} {PROSE}".split(), files.MB)
    | dict.fromkeys(SETTINGS.split(), 64 * 1024)
    | {"ipynb": files.LARGEST_NOTEBOOK}
)

_GENERATED_FOLDER = re.compile(r"^(build|dist|target)/|(^|/)(_build|htmlcov|site-packages|[^/]+\.egg-info)/")
_GENERATED_NAME = re.compile(r"[.-](min|bundle|lock|generated)\.\w+$|_pb2(_grpc)?\.pyi?$|\.pb\.\w+$")
_GENERATED_HEADER = re.compile(r"(?im)^\s*[#/*<-].*(@generated\b|generated\b.*\bdo not (edit|modify))")
_SECRET_NAME = re.compile(r"(^|[._-])(secrets?|credentials?|passwords?|tokens?|(api)?keys?)[._-]")
# What a cell says to CodeGem: the rest of a `%codegem` line, or all that follows `%%codegem`.
_REQUEST = re.compile(r"(?m)^[ \t]*(?:%%codegem\b(?s:.*)|(?:\w+[ \t]*=[ \t]*)?%codegem\b.*)")


def scan(root: Path, scope: Sequence[str]) -> dict[str, os.stat_result]:
    """The files to index, by their path from `root`. `scope` is from `resolved_scope`."""
    found = {}
    for path, entry in _candidates(root, scope):
        if (largest := _largest(entry.name)) and files.is_valid(path):
            try:
                status = entry.stat()
            except OSError:
                continue
            if status.st_size <= largest:
                found[path] = status
    return found


def resolved_scope(root: Path, scope: Sequence[str]) -> tuple[str, ...]:
    """Each entry as a path from `root`. A folder ends in a slash, and the root itself is empty."""
    if not scope:
        return ("",)
    entries = []
    for name in scope:
        path = (root / Path(name).expanduser()).resolve()
        if not path.is_relative_to(root):
            raise CodeGemError(f"{name} is outside the project, {root}. Name files or folders inside it.")
        if not path.exists():
            raise CodeGemError(f"There is no {name} in {root}. Name files or folders that exist.")
        if not path.is_dir() and (is_credentials_file(path) or not _largest(path.name)):
            raise CodeGemError(f"{name} is not indexed: it looks like data, generated code or secrets.")
        entry = "".join(f"{part}/" for part in path.relative_to(root).parts)
        entries.append(entry if path.is_dir() else entry.rstrip("/"))
    return tuple(entries)


def is_within(path: str, scope: Sequence[str]) -> bool:
    return any(path.startswith(entry) if _is_folder(entry) else path == entry for entry in scope)


def stamp(status: os.stat_result) -> str:
    """Changes whenever the file does: a program can set the time of modification back, but not `ctime`."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def read(root: Path, path: str) -> bytes:
    """A file's content. Nothing, if it is gone or unreadable, or if a link or a pipe has taken its place."""
    file = root / path
    with suppress(OSError, ToolError):
        if file.resolve() == file:
            return files.read_bytes(file, _largest(file.name)) or b""
    return b""


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def chunks_of(path: str, data: bytes, secrets: Secrets) -> list[Chunk]:
    """The masked chunks of a file; none if it proves binary, damaged or generated."""
    try:
        if is_notebook(Path(path)):
            return list(_cell_chunks(NotebookFile(data, Path(path)), secrets))
        text = _clean(files.decode(data, Path(path)), secrets)
    except ToolError:
        return []
    if _kind(path) in SETTINGS.split():  # only there is the `word` of `password = word` not a variable
        own = Secrets()
        own.learn_file(Path(path), text)
        text = own.mask(text)
    if _is_marked_generated(text) or (_kind(path) in MINIFIABLE and _is_minified(text)):
        return []
    return python_chunks(text) if _kind(path) in ("py", "pyi") else window_chunks(text, is_prose(path))


def is_prose(path: str) -> bool:
    return _kind(path) in (*PROSE.split(), "txt")


def _candidates(root: Path, scope: Sequence[str]) -> Iterator[tuple[str, os.DirEntry[str] | Path]]:
    for entry in scope:
        if not _is_folder(entry):
            yield entry, root / entry
            continue
        for path, file in walk(root, root / entry):
            if not _GENERATED_FOLDER.search(path[len(entry) : -len(file.name)]):
                yield path, file


def _is_folder(entry: str) -> bool:
    return not entry or entry.endswith("/")


def _largest(name: str) -> int:
    """The most bytes that a file of this name may have; 0 if it is never indexed."""
    name, kind = name.lower(), _kind(name)
    if _GENERATED_NAME.search(name) or (kind in SETTINGS.split() and _SECRET_NAME.search(name)):
        return 0
    return LARGEST.get(kind, 0)


def _kind(path: str) -> str:
    name = path.rpartition("/")[2].lower()
    return name if name in LARGEST else name.rpartition(".")[2]


def _is_marked_generated(text: str) -> bool:
    return bool(_GENERATED_HEADER.search("\n".join(text[:1000].split("\n")[:5])))


def _is_minified(text: str) -> bool:
    return len(text) > 400 * (text.count("\n") + 1)


def _cell_chunks(notebook: NotebookFile, secrets: Secrets) -> Iterator[Chunk]:
    for cell in notebook.cells:
        source = _clean(cell.source, secrets)
        if cell.kind == "code":  # once the notebook is saved, a question would be its own best answer
            source = _REQUEST.sub("", source)
        for chunk in window_chunks(source, prose=cell.kind != "code"):
            yield chunk._replace(cell=cell.id)


def _clean(text: str, secrets: Secrets) -> str:
    text = fold_payloads(secrets.mask(files.printable(text)))
    return text.replace("\r\n", "\n").replace("\r", "\n")

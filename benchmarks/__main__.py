"""Installs the peers, and prints each target beside them as a Markdown table. Use a quiet machine."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from benchmarks import agent, agent_commands, agent_history, search_quality, search_scale, search_speed
from benchmarks.agent_fronts import staged
from benchmarks.peers import interpreter
from benchmarks.rows import Row
from benchmarks.search_runner import Peers

PARTS = ("agent", "fronts", "index", "scale", "quality")
WITH_ONLY_LOOPBACK = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


def main() -> None:
    options = _options()
    for part in options.part or PARTS:
        if part == "agent" and not options.isolated and shutil.which("unshare"):
            for name in ("superqode", "jupyter-ai"):
                interpreter(name, options.peers)
            again = [sys.executable, "-m", "benchmarks", "--part", part, "--isolated"]
            subprocess.run(
                [*WITH_ONLY_LOOPBACK, *again, "--peers", options.peers, "--gguf", options.gguf], check=True
            )
        else:
            _print(part, _rows(part, options))


def _options() -> argparse.Namespace:
    cache = platformdirs.user_cache_path
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--part", choices=PARTS, action="append", help="all by default")
    add("--peers", type=Path, default=cache("codegem-peers"), help="the folder of the peers' environments")
    add(
        "--gguf",
        type=Path,
        default=cache("codegem-tests") / "smollm2-135m-q8_0.gguf",
        help="the tests' by default",
    )
    add("--data", type=Path, default=os.environ.get("PUBLIC_DATA"), help="a folder with search/queries.json")
    add("--keep", type=Path, help="a folder that saves the packages of --data, and their vectors")
    add("--chunks", type=int, default=512, help="the size of the project to index")
    add("--semble-model", default=Peers.semble_model, help="a model's name, or an absolute folder")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def _rows(part: str, options: argparse.Namespace) -> Iterator[Row]:
    def peer(name: str) -> Path:
        return interpreter(name, options.peers)

    def search_peers() -> Peers:
        return Peers(str(peer("superqode-semantic")), str(peer("semble")), options.semble_model)

    match part:
        case "agent":
            yield from agent.measure(agent.Size(), peer("superqode"), peer("jupyter-ai"))
            with staged() as stage:
                yield from agent_history.resume_rows(stage, agent.Size())
                if _is_there(options.gguf, "--gguf"):
                    yield from agent_history.cache_rows(stage, options.gguf)
        case "fronts":
            with staged() as stage:
                yield from agent.front_rows(stage, agent.Size())
            for count in (30, 300):
                yield from agent_commands.command_rows(count)
        case "index":
            yield from search_speed.words_rows(search_peers(), options.chunks)
            yield from search_speed.speed_rows(search_peers(), options.chunks)
        case "scale":
            yield from search_scale.scale_rows()
        case "quality" if _is_there(options.data, "--data"):
            yield from search_quality.quality_rows(options.data, search_peers(), keep=options.keep)


def _is_there(path: Path | None, flag: str) -> bool:
    if path is None or not path.exists():
        print(f"Some rows are left out, since {flag} names nothing that exists.", file=sys.stderr)
    return path is not None and path.exists()


def _print(part: str, rows: Iterable[Row]) -> None:
    print(f"\n| {part.capitalize()} | CodeGem for Jupyter | Peer | Target | Met |\n|---|---|---|---|---|")
    for row in rows:
        ours, peer = ("" if each is None else f"{_figure(each)} {row.unit}" for each in (row.ours, row.peer))
        met = {True: "yes", False: "**no**", None: ""}[row.met]
        print(f"| {row.work} | {ours} | {peer} | {row.target} | {met} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()

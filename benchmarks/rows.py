"""One measured figure beside its peer's."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: float
    peer: float | None  # None where there is no peer, or it cannot do the work
    unit: str
    target: str = ""
    met: bool | None = None  # None where there is no target, or no peer to judge it by


def faster(work: str, ours: float, peer: float | None, unit: str, times: float) -> Row:
    return Row(work, ours, peer, unit, f"{times:g}× faster", None if peer is None else peer >= times * ours)


def at_most(work: str, ours: float, peer: float | None, unit: str, limit: float) -> Row:
    return Row(work, ours, peer, unit, f"at most {limit:,.4g}", ours <= limit)


def at_least(work: str, ours: float, peer: float | None, unit: str, limit: float) -> Row:
    return Row(work, ours, peer, unit, f"at least {limit:,g}", ours >= limit)

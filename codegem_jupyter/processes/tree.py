"""Ending a command and everything that it started.

Also a program, which a command's guard runs if the kernel has died: `tree.py LEADER VARIABLE MARK`.
"""

import os
import sys
import time
from contextlib import suppress

import psutil

GRACE = 0.04  # seconds between asking a process to end and killing it
ROUNDS = 10


def end_tree(leader: int, variable: str, mark: str) -> bool:
    """End the command started as `leader` with `variable` set to `mark`. Say whether any of it ran."""
    examined = set(psutil.pids())
    members = _members(examined, leader, variable, mark)
    found = bool(members)
    for attempt in range(ROUNDS):  # a process may start another just before it ends
        if not members:
            break
        for process in members:
            with suppress(psutil.Error):
                process.kill() if attempt else process.terminate()
        deadline = time.monotonic() + GRACE
        while (members := set(filter(_is_alive, members))) and time.monotonic() < deadline:
            time.sleep(0.002)
        newcomers = set(psutil.pids()) - examined
        examined |= newcomers
        members |= _members(newcomers, leader, variable, mark)
    return found


def _members(pids: set[int], leader: int, variable: str, mark: str) -> set[psutil.Process]:
    """A process may leave the session, clear its environment or lose its parent, but rarely all three."""
    children: dict[int, list[psutil.Process]] = {}
    members = []
    for pid in pids:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            if _is_led_by(pid, leader) or process.environ().get(variable) == mark:
                members.append(process)
    for member in members:
        members += [child for child in children.pop(member.pid, []) if _is_younger(child, member)]
    return set(filter(_is_alive, members))


def _is_led_by(pid: int, leader: int) -> bool:
    if sys.platform == "win32":  # it has no sessions
        return pid == leader
    return os.getsid(pid) == leader


def _is_younger(child: psutil.Process, parent: psutil.Process) -> bool:
    """On Windows an orphan keeps its parent's id, which may since have passed to one of the command's."""
    try:
        return not psutil.WINDOWS or child.create_time() >= parent.create_time()
    except psutil.Error:
        return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    end_tree(int(sys.argv[1]), *sys.argv[2:])

"""What differs between Linux, macOS and Windows."""

import subprocess
import sys

import psutil

from codegem_jupyter.processes.tree import end_tree

START_A_CHILD = """
import asyncio, sys
from codegem_jupyter.agent.background import run_blocking

async def start(_user):
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", "exit(7)")
    return await child.wait()
run_blocking(start)
"""
FAMILY = """
import subprocess, sys, time
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid, flush=True)
time.sleep(60)
"""


def test_the_agents_loop_starts_children_inside_a_kernel(start_kernel):
    assert start_kernel().value(START_A_CHILD) == "7"


def test_a_tree_without_its_mark_ends_with_its_leader():
    command = [sys.executable, "-c", FAMILY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as leader:
        child = psutil.Process(int(leader.stdout.readline()))
        assert end_tree(leader.pid, "NO_SUCH_VARIABLE", "mark")
        assert leader.wait(10)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE

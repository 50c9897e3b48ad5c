"""Where the notebooks are, and what they run on."""

import os
import platform
from datetime import date
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import psutil

NOTEBOOKS = Path(__file__).resolve().parent


def describe(*packages):
    """A table of the hardware, and of the versions of CodeGem and `packages`."""
    facts = {
        "date": date.today().isoformat(),
        "processor": f"{_processor()}, {_cores()} cores",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    facts |= {name: version(name) for name in ("codegem-jupyter", "ipykernel", "pandas", *packages)}
    return pd.Series(facts, name="this run").to_frame()


def _processor():
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def _cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

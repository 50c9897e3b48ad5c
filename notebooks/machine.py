"""What the notebooks share: their folder, and tables of the machine and of what was measured on it."""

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
        "load average": f"{psutil.getloadavg()[1]:.1f}",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    facts |= {name: version(name) for name in ("codegem-jupyter", "ipykernel", "pandas", *packages)}
    return pd.Series(facts, name="this run").to_frame()


def figures(rows):
    """A benchmark's rows as a table, with three digits to a figure and nothing where there is none."""
    return pd.DataFrame(list(rows), dtype=object).set_index("work").map(_figure)


def _figure(value):
    if isinstance(value, float):
        return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    return "" if value is None else value


def _processor():
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def _cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

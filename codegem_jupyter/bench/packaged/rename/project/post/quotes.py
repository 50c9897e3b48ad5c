import tomllib
from pathlib import Path

from post import rates


def quote(grams):
    settings = tomllib.loads(Path(__file__).with_name("settings.toml").read_text())
    return getattr(rates, settings["rate"])(grams)

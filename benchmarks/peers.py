"""The peers, each installed in an environment of its own. Needs uv."""

import shutil
import subprocess
from pathlib import Path

REQUIREMENTS = {
    "superqode": ["superqode==2.25.0", "pandas"],
    "superqode-semantic": ["superqode==2.25.0", "sentence-transformers[image]==6.3.0", "torchvision"],
    "jupyter-ai": ["jupyter-ai-magic-commands==0.0.4", "ipykernel"],
    "semble": ["semble==0.7.0", "tokenizers<0.24"],
}


def interpreter(name: str, folder: Path) -> Path:
    """The peer's Python, installed first if `folder` lacks it."""
    environment = folder.absolute() / name
    if not environment.exists():
        try:
            subprocess.run(["uv", "venv", "-q", "--python", "3.12", environment], check=True)
            install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", str(environment)]
            subprocess.run([*install, *REQUIREMENTS[name]], check=True)
        except BaseException:
            shutil.rmtree(environment, ignore_errors=True)
            raise
    return environment / "bin" / "python"

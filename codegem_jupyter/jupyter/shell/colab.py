"""Colab keeps keys in its Secrets, which only the browser can hand over."""

import os
from collections.abc import Iterable
from importlib import import_module

from codegem_jupyter.models.providers import PROVIDERS


class ColabSecrets:
    def __init__(self, _state: object) -> None:
        self._has_browser = True

    def load(self, providers: Iterable[str]) -> list[str]:
        """Put each provider's key where it is looked for, and masked. Returns the names that were refused.

        On the main thread only, since the answer comes through the kernel's input channel.
        """
        refused: list[str] = []
        for provider in filter(None, map(PROVIDERS.get, providers)):
            # Each is asked for only while there is no key yet.
            names = [name for name in provider.key_variables if not provider.key() and self._is_refused(name)]
            refused += [] if provider.key() else names
        return refused

    def _is_refused(self, name: str) -> bool:
        """Fetch a secret. True if it exists, but this notebook may not have it."""
        if not self._has_browser:
            return False
        userdata = import_module("google.colab.userdata")
        try:
            os.environ[name] = userdata.get(name)
        except userdata.NotebookAccessError:
            return True
        except userdata.SecretNotFoundError:
            pass
        except Exception:  # noqa: BLE001 (a scheduled run or another editor; each try would wait in vain)
            self._has_browser = False
        return False

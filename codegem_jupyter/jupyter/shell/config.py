"""`%config CodeGem.NAME`, made from the one definition of each setting."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets import MetaHasTraits, TraitType
from traitlets.config import Config, Configurable

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.folders import project_root, working_directory
from codegem_jupyter.settings import FIELDS, Settings, set_model


class BadSetting(BaseException):
    """`%config` only logs an `Exception`. A mistyped `local_only` has to stop Run All."""

    _render_traceback_ = CodeGemError._render_traceback_


class _Setting(TraitType):  # type: ignore[type-arg]  # not generic in Colab's traitlets
    """Shows the value in force, from wherever it comes, but no secret: outputs are saved and shared."""

    def get(self, obj: Any, cls: Any = None) -> Any:
        from codegem_jupyter.secrets import Secrets

        settings, cwd = Settings.load(obj.values), working_directory()
        value = getattr(settings, str(self.name))
        if self.name == "mcp_servers":
            return dict.fromkeys(value, "…")
        return Secrets.find(settings, project_root(cwd), cwd).mask(value) if isinstance(value, str) else value

    def set(self, obj: Any, value: Any) -> None:
        obj.values[self.name] = value


_Settings: Any = MetaHasTraits(
    "_Settings",
    (Configurable,),
    {
        name: _Setting(getattr(Settings(), name), help=field.metadata["doc"]).tag(config=True)
        for name, field in FIELDS.items()
    },
)


class CodeGem(_Settings):  # type: ignore[misc]
    """The coding agent."""

    def __init__(self, shell: InteractiveShell, values: dict[str, object]) -> None:
        super().__init__()
        self._shell = shell
        self._cell_of_address: int | None = None
        self.values = values
        self.update_config(shell.config)

    def update_config(self, config: Config) -> None:
        values, cell = dict(config.get("CodeGem", {})), self._shell.execution_count
        had_address = "base_url" in self.values
        if "base_url" in values:
            self._cell_of_address = cell
        try:
            model = Settings().updated(values).model
            # Each line sets one thing, so an address from this very cell may be meant for the new model.
            if model and had_address and self._cell_of_address != cell:
                set_model(self.values, model)
        except CodeGemError as error:
            raise BadSetting(str(error)) from None
        self.values.update(values)
        if had_address and "base_url" not in self.values:
            print("base_url is now unset, as it was another provider's. Set it again if this model needs it.")

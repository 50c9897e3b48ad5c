"""Finding, choosing, checking and downloading models."""

from contextlib import aclosing

from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.desk import Desk
from codegem_jupyter.commands.results import Table
from codegem_jupyter.models import discovery, open_model
from codegem_jupyter.models.choice import remember_model, remembered_model
from codegem_jupyter.models.doctor import Finding, diagnose
from codegem_jupyter.models.download import download as download_model
from codegem_jupyter.settings import Settings, set_model


async def models(desk: Desk, user: User) -> Table:
    rows = await discovery.list_models(desk.settings())
    return Table.of(discovery.ModelRow, rows, "" if rows else "No model is within reach. `doctor` says why.")


async def use(desk: Desk, user: User, model: str) -> str:
    await open_model(desk.settings(model=model)).aclose()  # a bad name must fail before it is remembered
    remember_model(desk.root, model)
    set_model(desk.config, model)
    said = [f"Using {model} for this project."]
    if not (before := desk.current.conversation).accepts(model):
        desk.switch()
        said.append(f"This starts a new conversation; `resume {before.name}` goes back to the last.")
    if (configured := Settings.load().model) not in ("", model):
        said.append(f"In a new process, {configured} from CODEGEM_MODEL or config.toml comes first.")
    desk.changed()
    return " ".join(said)


async def doctor(desk: Desk, user: User) -> Table:
    settings = desk.settings()
    model = settings.model or desk.current.model or remembered_model(desk.root)
    return Table.of(Finding, await diagnose(desk.settings(model=model)))


async def download(desk: Desk, user: User, name: str) -> None:
    async with aclosing(download_model(name)) as events:
        async for event in events:
            user.show(event)

"""Finding, choosing, checking and downloading models."""

from typing import get_args

from codegem_jupyter.agent.approvals import in_force
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.results import Table
from codegem_jupyter.models import open_model
from codegem_jupyter.models.local.download import download as download_model
from codegem_jupyter.models.setup import discovery
from codegem_jupyter.models.setup.choice import remember_model
from codegem_jupyter.models.setup.doctor import Finding, State, diagnose
from codegem_jupyter.settings import Settings, set_model
from codegem_jupyter.text import counted


async def models(pool: AgentPool, user: User) -> Table:
    rows = await discovery.list_models(pool.settings())
    return Table.of(discovery.ModelRow, rows, "" if rows else "No model is within reach. `doctor` says why.")


async def use(pool: AgentPool, user: User, model: str) -> str:
    await open_model(pool.settings(model=model)).aclose()  # a bad name must fail before it is remembered
    remember_model(pool.root, model)
    set_model(pool.config, model)
    said = [f"Using {model} for this project."]
    if not (before := pool.current.conversation).accepts(model):
        pool.switch()
        said.append(f"This starts a new conversation; `resume {before.name}` goes back to the last.")
    if (configured := Settings.load().model) not in ("", model):
        said.append(f"In a new process, {configured} from CODEGEM_MODEL or config.toml comes first.")
    pool.changed()
    return " ".join(said)


async def doctor(pool: AgentPool, user: User) -> Table:
    settings = pool.settings(model=pool.model)
    mode, why = in_force(settings.mode, pool.root)
    of_mode = Finding("mode", "ok" if mode == settings.mode else "problem", f"{mode}: {why}")
    findings = sorted([*await diagnose(settings), of_mode], key=lambda it: get_args(State).index(it.state))
    problems = sum(it.state == "problem" for it in findings)
    return Table.of(
        Finding, findings, f"Found {counted(problems, 'problem')}." if problems else "Found no problem."
    )


async def download(pool: AgentPool, user: User, name: str) -> None:
    await download_model(name, user.show)

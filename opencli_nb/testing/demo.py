"""The demo: the real `claude` and its tools, a scripted model, and folders of their own."""

import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent.discovery import find_claude
from opencli_nb.config.folders import add_examples
from opencli_nb.config.settings import load_settings, save_settings
from opencli_nb.duty.starter import install_starter
from opencli_nb.service.control import stop_service
from opencli_nb.testing import demo_cells, demo_jobs, demo_notebooks, samples, tour
from opencli_nb.testing.environment import skip_first_run_questions
from opencli_nb.testing.model import ModelRequest, Reply, ScriptedModel

# Any of these could name a real account, endpoint or config directory.
_SET_ASIDE = ("ANTHROPIC_", "CLAUDE", "OPENCLI_NB_")


@dataclass(frozen=True)
class Demo:
    workspace: Path
    model: ScriptedModel
    samples: Future[None]  # done once the sample conversations are written
    began: float

    def holds_new_work(self) -> bool:
        files = (path for path in self.workspace.rglob("*") if path.is_file())
        return any(path.stat().st_mtime > self.began for path in files)


@contextmanager
def demo(root: Path, *, paced: bool = False) -> Iterator[Demo]:
    """Put this process, and all it starts, in a demo that keeps its files under `root`.

    `paced` streams answers at reading speed.
    """
    workspace = root.resolve() / "workspace"
    add_examples(workspace)
    real = dict(os.environ)
    claude = find_claude(load_settings().claude)

    def respond(request: ModelRequest) -> Reply | None:
        reply = demo_jobs.respond(request) or demo_notebooks.respond(request)
        reply = reply or demo_cells.respond(request) or tour.respond(request)
        if reply and paced and not request.schema:
            reply.delay = 0.4
            reply.chunk_delay = 0.03
        return reply

    with ScriptedModel(respond=respond) as model, ThreadPoolExecutor(1) as background:
        try:
            _become(_environment(workspace, real) | model.env)
            save_settings(claude=str(claude.path))
            skip_first_run_questions(workspace, places.claude_home())
            install_starter()
            began = time.time()
            written = background.submit(samples.write, claude.path, workspace, dict(os.environ))
            yield Demo(workspace, model, written, began)
        finally:
            if places.in_demo():  # its agents would have no model, and soon no files
                stop_service()
            _become(real)


def _become(environment: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def _environment(workspace: Path, real: Mapping[str, str]) -> dict[str, str]:
    unproxied = ",".join(filter(None, [real.get("no_proxy") or real.get("NO_PROXY"), "127.0.0.1"]))
    return {
        **{name: value for name, value in real.items() if not name.startswith(_SET_ASIDE)},
        "OPENCLI_NB_DEMO": "1",
        "OPENCLI_NB_WORKSPACE": str(workspace),
        "OPENCLI_NB_HOME": str(workspace.with_name("state")),
        "OPENCLI_NB_CACHE": str(workspace.with_name("cache")),
        "CLAUDE_CONFIG_DIR": str(workspace.with_name("claude")),
        "JUPYTERLAB_WORKSPACES_DIR": str(workspace.with_name("state") / "jupyterlab"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "NO_PROXY": unproxied,
        "no_proxy": unproxied,
    }

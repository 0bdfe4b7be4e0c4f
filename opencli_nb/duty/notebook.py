"""A duty that is a notebook: the stored copy, run from top to bottom in a kernel of its own."""

import asyncio
import subprocess
from contextlib import suppress
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbclient.util import ensure_async
from nbformat import NotebookNode, v4

from opencli_nb.cells.kernels import use_creators_python
from opencli_nb.duty.run import LOOK_EVERY, ActiveRun, working_folder
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically
from opencli_nb.saved.duties import RUNS_KEPT_IN_FULL, notebook_path, output_path

LARGEST_NOTEBOOK = 200 * 2**20
# The notebook's kernel may be another environment, without this package.
_SET_UP = """\
if __import__("importlib.util").util.find_spec("opencli_nb"):
    __import__("importlib").import_module("opencli_nb.duty.kernel").begin({name!r}, {run!r})
"""


def notebook_copy(path: Path) -> str:
    """The notebook without its outputs."""
    return str(v4.writes(_read(path)))


def perform(run: ActiveRun) -> str:
    folder = working_folder(run.plan)
    notebook = _read(notebook_path(run.plan.name))
    set_up = _SET_UP.format(name=run.plan.name, run=run.record.id)
    notebook.cells.insert(0, v4.new_code_cell(set_up))
    client = NotebookClient(
        notebook,
        resources={"metadata": {"path": str(folder)}},
        store_widget_state=False,
        # Agents write in this folder, so a `pandas.py` there must not be what `import` finds.
        extra_arguments=["--InteractiveShellApp.ignore_cwd=True", "--HistoryManager.enabled=False"],
    )
    try:
        asyncio.run(_execute(client, run))
    except CellExecutionError as error:
        failed = max(i for i, cell in enumerate(notebook.cells) if cell.get("execution_count"))
        raise OpencliError(f"Cell {failed} raised {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise OpencliError("The notebook's kernel died. It may have run out of memory.") from None
    except NoSuchKernel as error:
        raise OpencliError(f"The notebook's kernel, {error.name}, is not installed.") from None
    finally:
        del notebook.cells[0]
        _keep(notebook, output_path(run.record))
    return _last_output(notebook)


async def _execute(client: NotebookClient, run: ActiveRun) -> None:
    environment = run.program.kernel.environment()
    client.km = client.create_kernel_manager()
    use_creators_python(client.km, environment)
    execution = asyncio.ensure_future(
        client.async_execute(
            cleanup_kc=False,  # else cancelling could cut into the kernel's shutdown
            env={**environment.variables, "PYTHONSAFEPATH": "1"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    )
    try:
        while not execution.done():
            await asyncio.wait([execution], timeout=LOOK_EVERY)
            spent = (run.record.cost_usd or 0) > run.plan.budget_usd
            # Cancelling while the kernel starts would leave it running.
            if (run.must_end() or spent) and client.code_cells_executed and execution.cancel():
                with suppress(asyncio.CancelledError, DeadKernelError):
                    await execution
                raise OpencliError("The run was cut short.")
        execution.result()
    finally:
        if client.km and client.km.has_kernel:
            await ensure_async(client.km.shutdown_kernel())
        if client.kc:
            client.kc.stop_channels()


def _read(path: Path) -> NotebookNode:
    try:
        if path.stat().st_size > LARGEST_NOTEBOOK:
            raise OpencliError(f"{path} is over 200 MB. Clear its outputs first.")
        notebook: NotebookNode = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
        language = notebook.metadata.get("kernelspec", {}).get("language", "python")
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
    except OSError as error:
        raise OpencliError(f"Cannot read the notebook {path}: {error.strerror}.") from None
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise OpencliError(f"{path} is not a notebook: {error!s:.200}") from None
    if language.lower() != "python":
        raise OpencliError(f"{path} is in {language}. A duty's notebook must be in Python.")
    notebook.metadata.pop("widgets", None)
    return notebook


def _keep(notebook: NotebookNode, path: Path) -> None:
    write_atomically(path, v4.writes(notebook))
    for old in sorted(path.parent.glob("*.ipynb"))[:-RUNS_KEPT_IN_FULL]:
        old.unlink()


def _last_output(notebook: NotebookNode) -> str:
    for cell in reversed(notebook.cells):
        texts = [
            output.get("text") or output.get("data", {}).get("text/plain", "")
            for output in cell.get("outputs", ())
            if output.get("name") == "stdout" or output.output_type == "execute_result"
        ]
        if any(texts):
            return "\n".join(text.rstrip() for text in texts if text)
    return ""

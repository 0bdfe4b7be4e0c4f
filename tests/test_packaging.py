"""Both ways to install, with no network and no Node. The dependencies are this environment's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import opencli_nb

CHECKOUT = Path(__file__).parents[1]
USE_IT = """
import sys
from pathlib import Path
import opencli_nb
from opencli_nb.duty.starter import install_starter
from opencli_nb.notebook.channel import read_modules, widget_script
from opencli_nb.render.html import stylesheet
from opencli_nb import places
from opencli_nb.config.folders import add_examples

assert Path(opencli_nb.__file__).is_relative_to(sys.argv[1])
modules = read_modules("chat", "dashboard")
for entry in ("chat/widget.js", "dashboard/widget.js"):
    assert "export default" in modules[entry] and "export default" in widget_script(entry, modules)
assert ".oc-root" in stylesheet()
add_examples(places.default_workspace())
install_starter()
"""


def python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel_from_sdist(folder):
    python("-m", "build", "--no-isolation", "--outdir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is not a git repository")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_it_installs_with_pip_and_works_outside_the_checkout(source, folder, home):
    site = folder / "site"
    alone = ["--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    python("-m", "pip", "install", *alone, source(folder))
    environment = {**os.environ, "PYTHONPATH": str(site), "PATH": str(folder)}
    python("-c", USE_IT, site, env=environment)
    assert python(site / "bin/opencli-nb", "--version", env=environment).startswith("opencli-nb")
    for name in ("welcome.ipynb", "shop/orders.csv", "Bookkeeping/invoices.csv"):
        assert (home / ".opencli/workspace" / name).is_file()
    installed = {path.name.partition("-")[0] for path in site.iterdir()}
    assert installed == {"bin", "etc", "share", "opencli_nb"}
    assert (site / "etc/jupyter/jupyter_server_config.d/opencli_nb.json").is_file()
    extension = site / "share/jupyter/labextensions/opencli-nb"
    package = json.loads((extension / "package.json").read_text())
    assert package["version"] == opencli_nb.__version__
    assert (extension / package["jupyterlab"]["_build"]["load"]).is_file()
    assert (extension / "schemas/opencli-nb/package.json.orig").is_file()
    assert (site / "opencli_nb/widgets/lab/plugin.js").is_file()

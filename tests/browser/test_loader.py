"""The files of widgets/ run as the ES modules that they are."""

import pytest
from playwright.sync_api import Error

from opencli_nb.notebook.channel import widget_script

AS_ANYWIDGET_DOES = """async (script) => {
  const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  return (await import(url)).default;
}"""


@pytest.fixture
def run(shared_lab):
    return lambda modules: shared_lab.page.evaluate(
        AS_ANYWIDGET_DOES, widget_script("app/main.js", modules)
    )


def test_each_file_has_its_own_scope_and_every_form_of_import_works(run):
    main = """
import "../lib/effect.js";
import {
  name as first,
  count,
} from "../lib/one.js";
import second, * as two from "./deep/two.js";
const name = "main";
export const path = "./not-a-module.js";
count();
export default [name, first, second, two.name, two.count(), path, globalThis.effect];
"""
    modules = {
        "app/main.js": main,
        "app/deep/two.js": 'export { count } from "../../lib/one.js";\n'
        'export const name = "two";\nexport default "zwei “2” $&";',
        "lib/one.js": 'let n = 0;\nexport const name = "one", count = () => ++n; // no line end',
        "lib/effect.js": "globalThis.effect = `\n/** text, not a comment */\n`;",
    }
    effect = "\n/** text, not a comment */\n"
    assert run(modules) == ["main", "one", "zwei “2” $&", "two", 2, "./not-a-module.js", effect]


def test_a_page_runs_the_same_sources_once_and_changed_ones_afresh(run):
    counting = "export default globalThis.runs = (globalThis.runs ?? 0) + 1;"
    sources = [counting, counting, f"{counting} // changed"]
    assert [run({"app/main.js": source}) for source in sources] == [1, 1, 2]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ('import "./gone.js";', "No such module: app/main.js → app/other.js → app/gone.js"),
        ('import "./main.js";', "Imports in a circle: app/main.js → app/other.js → app/main.js"),
        ("\nthrow new Error();", "at opencli-nb/app/other.js:2"),
    ],
)
def test_a_mistake_names_its_file(run, other, message):
    with pytest.raises(Error, match=message):
        run({"app/main.js": 'import "./other.js";', "app/other.js": other})

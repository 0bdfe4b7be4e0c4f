"""The manual names all that is public, and Shift-Tab describes every parameter."""

import inspect
import re
from pathlib import Path

import pytest

import opencli_nb as oc
from opencli_nb import testing

DOCS = Path(__file__).parent.parent / "docs"
PUBLIC = {name: getattr(module, name) for module in (oc, testing) for name in module.__all__}
CLASSES = [name for name, value in PUBLIC.items() if inspect.isclass(value)]
# Nobody else calls their constructors.
GIVEN_TO_USERS = ("Turn", "Request", "ModelRequest", "Attempt", "Attempts")


def own_classes(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith("opencli_nb.")]


def members(kind):
    """Methods, properties, fields and attributes, less what a library's base class has too."""
    names = set()
    for base in own_classes(kind):
        names.update(vars(base), inspect.get_annotations(base))
        names.update(re.findall(r"\bself\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base)))
    for base in set(kind.__mro__) - set(own_classes(kind)):
        names -= vars(base).keys()
    return sorted(name for name in names if not name.startswith("_"))


def calls(name):
    """The call of that name and, for a class, its methods."""
    value = PUBLIC[name]
    if not inspect.isclass(value):
        return {name: value}
    found = {f"{name}.{member}": getattr(value, member, None) for member in members(value)}
    methods = {label: member for label, member in found.items() if callable(member)}
    is_made_by_users = not issubclass(value, Exception) and name not in GIVEN_TO_USERS
    return {name: value, **methods} if is_made_by_users else methods


def undescribed(call):
    section = re.search(r"^Args:\n((?: .*\n?)+)", inspect.getdoc(call) or "", re.MULTILINE)
    described = re.findall(r"^    \**(\w+): \S", section[1], re.MULTILINE) if section else []
    return [name for name in inspect.signature(call).parameters if name not in (*described, "self")]


def test_the_api_page_names_everything_public():
    named = re.findall(r"\boc\.(\w+)", (DOCS / "reference/api.md").read_text())
    assert set(oc.__all__) == set(named) - {"Name"}  # as in `help(oc.Name)`


@pytest.mark.parametrize("name", CLASSES)
def test_the_manual_names_every_public_member(name):
    pages = [page.read_text() for page in DOCS.rglob("*.md")]
    on_this_class = "\n".join(page for page in pages if re.search(rf"(?i)\b{name}\b", page))
    code = re.findall(r"(?s:```.*?```)|`[^`\n]+`", on_this_class)
    named = set(re.findall(r"\w+", " ".join(code)))
    assert [member for member in members(PUBLIC[name]) if member not in named] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    missing = {label: undescribed(call) for label, call in calls(name).items()}
    assert {label: names for label, names in missing.items() if names} == {}

"""Every module, class and function of the last release still imports, and takes the arguments that it took."""

import inspect
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from core.compat import OldNameWarning, renamed
from core.loop.plan import Step

pytestmark = pytest.mark.filterwarnings("ignore::core.compat.OldNameWarning")


def released():
    names = {}
    for line in Path(__file__).with_name("released_api.txt").read_text().splitlines():
        if line.startswith(" "):
            names[next(reversed(names))].append(line.strip())
        elif not line.startswith("#"):
            names[line] = []
    return names


def takes(target, arguments, is_method):
    """By position and by keyword, with all of them and with only the required ones."""
    new_name = getattr(target.__init__ if inspect.isclass(target) else target, "old_arguments", {})
    signature = inspect.signature(target)
    if is_method:
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    star = next((place for place, name in enumerate(arguments) if name.startswith("*")), len(arguments))
    names = {name: new_name.get(name.strip("?"), name.strip("?")) for name in arguments if not name.startswith("*")}
    positional = [names[name] for name in arguments[:star]]
    # What `**data` must hold shows only once pydantic has built the model.
    bind = signature.bind_partial if "**data" in arguments else signature.bind
    bind(*positional, **dict.fromkeys(list(names.values())[star:]))
    required = [new for old, new in names.items() if not old.endswith("?")]
    bind(*(name for name in required if name in positional), **dict.fromkeys(set(required) - set(positional)))
    return list(signature.parameters)[: len(positional)] == positional


@pytest.mark.parametrize(("module", "entries"), released().items(), ids=list(released()))
def test_a_released_module_has_all_its_names(module, entries):
    imported = import_module(module)
    for entry in entries:
        path, has_signature, arguments = entry.removesuffix(")").partition("(")
        owner, _, name = path.rpartition(".")
        target = getattr(getattr(imported, owner) if owner else imported, name)
        if has_signature:
            is_method = bool(owner) and inspect.isfunction(target)
            is_method = is_method and not isinstance(
                inspect.getattr_static(getattr(imported, owner), name), staticmethod
            )
            assert takes(target, arguments.split(", ") if arguments else [], is_method), entry


def test_old_arguments_and_attributes_reach_the_new_ones_with_a_warning():
    @renamed(shelf="folder", fetch="read")
    class Store:
        def __init__(self, folder):
            self.folder = folder

        def read(self):
            return self.folder

    with pytest.warns(OldNameWarning, match="shelf is now folder"):
        store = Store(shelf="a")
    with pytest.warns(OldNameWarning):
        assert (store.shelf, store.fetch()) == ("a", "a")


def test_an_old_import_works_in_a_new_interpreter():
    script = "from core.engine.site import Site; from bot.chat import approving; print(Site.open, approving.approve)"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.count("<function") == 2


def test_a_star_import_and_replace_take_old_names():
    names = {}
    with pytest.warns(OldNameWarning):
        exec("from core.engine.site import *; from core.projects.remote import *", names)
        assert replace(Step("Dig"), sight="no browser").page_doubt == "no browser"
    assert {"Site", "folder_name", "Login", "clone"} <= names.keys()

"""What a repository's files say about installing it."""

import json
import os

import pytest

from core.projects.packages import Package, find_packages
from core.projects.recipes import declared_recipes, must_be_installed
from tests.support.gate_projects import write_files

PROJECT = '[project]\nname = "shop"\ndependencies = ["till>=2"]\n'


def recipes(folder, ecosystem, files):
    write_files(folder, files)
    return declared_recipes(folder, Package("", ecosystem), os.devnull)


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({"requirements.txt": "a", "requirements-docs.txt": "b"}, "pip install -q -r requirements.txt &&"),
        (
            {"requirements/base.txt": "a", "requirements/dev.txt": "b"},
            "-r requirements/base.txt -r requirements/dev.txt",
        ),
        ({"dev.requirements.txt": "a", "tests/requirements.txt": "b"}, "pip install -q -r tests/requirements.txt &&"),
        (
            {"pyproject.toml": PROJECT + "[project.optional-dependencies]\ntests = []\ndocs = []\ndev = []"},
            "'.[tests]'",
        ),
        ({"pyproject.toml": PROJECT + "[dependency-groups]\ndev = []\nlint = []"}, "-e . --group dev --group lint"),
        ({"pyproject.toml": PROJECT + "[dependency-groups]\ntests = []", "uv.lock": "x"}, "python --group tests"),
        ({"pyproject.toml": "[tool.poetry.group.test.dependencies]\na = '1'"}, "poetry install -n --with test"),
        ({"setup.py": "setup(extras_require={'testing': []})"}, "-e '.[testing]'"),
        (
            {"setup.py": "setup()", "tox.ini": "[testenv]\ndeps =\n  mock>=5\n  py38: old\n  -r{toxinidir}/x"},
            "-e . 'mock>=5' &&",
        ),
        (
            {"requirements.txt": "a", "manage.py": "x", "site/settings.py": "ManifestStaticFilesStorage"},
            "collectstatic",
        ),
        ({"requirements.txt": "a", "pyproject.toml": "[project"}, "-r requirements.txt"),
    ],
)
def test_the_likeliest_python_install(tmp_path, files, install):
    assert install in recipes(tmp_path, "python", files)[0]


def test_an_application_that_cannot_be_built_still_gets_its_dependencies(tmp_path):
    as_package, as_list = recipes(tmp_path, "python", {"pyproject.toml": PROJECT})
    assert "-e ." in as_package and "-e ." not in as_list and "'till>=2'" in as_list


def test_settings_alone_declare_nothing(tmp_path):
    assert not recipes(tmp_path, "python", {"pyproject.toml": "[tool.ruff]\nfix = true"})
    assert not recipes(tmp_path, "node", {"package.json": '{"scripts": {"test": "node --test"}}'})


@pytest.mark.parametrize(
    ("pinned", "lock", "install"),
    [
        ("", {}, "npm install"),
        ("", {"package-lock.json": "{}"}, "npm ci"),
        ("", {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8 && pnpm install --frozen-lockfile"),
        ("pnpm@10.1.0+sha512.ab; rm x", {"yarn.lock": "x"}, "pnpm@10.1.0 && pnpm install --frozen-lockfile"),
        ("", {"yarn.lock": "# yarn lockfile v1"}, " yarn@latest && yarn install --frozen-lockfile"),
        ("yarn@4.5.0", {}, "@yarnpkg/cli-dist@4.5.0 && yarn install --immutable"),
    ],
)
def test_the_likeliest_node_install(tmp_path, pinned, lock, install):
    package = json.dumps({"devDependencies": {"mocha": "10"}, "packageManager": pinned})
    assert recipes(tmp_path, "node", {"package.json": "\ufeff" + package, **lock})[0].endswith(install)


@pytest.mark.parametrize(("settings", "must"), [("", True), ("[tool.pytest.ini_options]\npythonpath = ['src']", False)])
def test_code_under_src_is_never_tested_against_the_machines_copy(tmp_path, settings, must):
    write_files(tmp_path, {"pyproject.toml": PROJECT + settings, "src/shop.py": ""})
    assert must_be_installed(tmp_path, Package("", "python")) is must


def test_packages_are_found_in_subfolders_but_not_members_samples_or_submodules(tmp_path):
    empty = ("web/packages/a/package.json", "web/tool/package.json", "examples/a/go.mod", "lib/zlib/CMakeLists.txt")
    write_files(tmp_path, dict.fromkeys([*empty, "api/requirements.txt", "engine/core/Cargo.toml"], ""))
    write_files(
        tmp_path,
        {
            "web/package.json": '{"workspaces": ["./packages/*"]}',
            "engine/Cargo.toml": "[workspace]",
            ".gitmodules": '[submodule "z"]\n\tpath = lib/zlib\n',
        },
    )
    found = [(package.folder, package.ecosystem) for package in find_packages(tmp_path)]
    assert found == [("", "python"), ("api", "python"), ("engine", "cargo"), ("web", "node"), ("web/tool", "node")]

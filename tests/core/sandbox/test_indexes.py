"""Installs in the sandbox use the indexes of a made-up home folder."""

import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from core.sandbox import environment

FILES = {
    ".config/pip/pip.conf": "[global]\nindex_url = {url}/pip\nproxy = private\n",
    ".npmrc": "registry={url}/npm/\n@acme:registry = {url}/acme/\n//127.0.0.1/:_authToken=private\n",
    ".config/go/env": "GOPRIVATE=private\nGOPROXY={url}/go\n",
    ".bundle/config": '---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: "{url}/gems"\nBUNDLE_GEMS__EXAMPLE: "a:private"\n',
}
INSTALLS = {
    "/pip/tea": "pip download tea",
    "/npm/tea": "npm view tea",
    "/acme/@acme": "npm view @acme/tea",
    "/go/tea.invalid": "go list -m tea.invalid/tea@latest",
    "/gems/": """printf 'source "https://rubygems.org"\\ngem "tea"' >Gemfile; bundle lock""",
}


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(home, monkeypatch):
    for name in os.environ:
        if name.upper().startswith(("PIP_", "UV_", "NPM_", "YARN_", "GO", "BUNDLE_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(environment, "SYSTEM_PIP_FILES", (home / "etc/pip.conf",))
    monkeypatch.setattr(environment, "SYSTEM_UV_FILE", home / "etc/uv.toml")


@pytest.fixture
def index():
    """It has no package, and notes what it is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://ada:private@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def write(home, files, url=""):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text.replace("{url}", url))


@pytest.mark.parametrize("kind", ["bubblewrap"])
@pytest.mark.parametrize("path", INSTALLS)
async def test_an_installer_asks_the_users_index_with_no_login(open_shell, home, index, monkeypatch, path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.defpath}")
    program = INSTALLS[path].rpartition(";")[2].split()[0]
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    write(home, FILES, index.url)
    # Should the setting be missed, the installer gets no further than this proxy.
    offline = {"https_proxy": "http://127.0.0.1:1", "no_proxy": "127.0.0.1", "PIP_CONFIG_FILE": os.devnull}
    shell = await open_shell(env=offline)
    ran = await shell.run(INSTALLS[path], timeout=60)
    assert [asked for asked, _ in index.asked if asked.startswith(path)], ran.stderr
    assert not any(login for _, login in index.asked)
    assert "private" not in (await shell.run("env; cat ~/.npmrc")).stdout


def test_uv_and_yarn_follow_pip_and_npm(home):
    pip = "[global]\nindex-url = https://old/\ncert = ~/ca.pem\n[install]\nindex-url = https://pip/\n"
    write(home, {".pip/pip.conf": f"{pip}extra-index-url =\n  https://a/\n  https://b/\n"})
    write(home, {".npmrc": 'registry = "http://npm:8/"\ncafile=/ca/npm.pem\n; registry=https://old/\n'})
    found = environment.index_variables({"HOME": str(home)})
    assert found["PIP_INDEX_URL"] == found["UV_DEFAULT_INDEX"] == "https://pip/"
    assert found["PIP_EXTRA_INDEX_URL"] == found["UV_INDEX"] == "https://a/ https://b/"
    assert found["PIP_CERT"] == found["SSL_CERT_FILE"] == f"{home}/ca.pem"
    assert found["NPM_CONFIG_REGISTRY"] == found["YARN_NPM_REGISTRY_SERVER"] == "http://npm:8/"
    assert (found["NODE_EXTRA_CA_CERTS"], found["YARN_UNSAFE_HTTP_WHITELIST"]) == ("/ca/npm.pem", "npm")


def test_a_tools_own_index_comes_first_and_a_variable_before_any_file(home):
    write(home, FILES, "https://file")
    uv = '[[index]]\nurl = "https://uv/"\ndefault = true\n[[index]]\nurl = "https://torch/"\nexplicit = true\n'
    write(home, {".config/uv/uv.toml": uv, ".yarnrc.yml": 'npmRegistryServer: "https://berry/"\n'})
    found = environment.index_variables({"HOME": str(home), "npm_config_registry": "https://variable/"})
    assert (found["UV_DEFAULT_INDEX"], found["YARN_NPM_REGISTRY_SERVER"]) == ("https://uv/", "https://berry/")
    assert not {"UV_INDEX", "NPM_CONFIG_REGISTRY"} & found.keys()
    assert "UV_DEFAULT_INDEX" not in environment.index_variables(
        {"HOME": str(home), "UV_INDEX_URL": "https://variable/"}
    )


def test_npms_variable_does_not_outrank_yarns_own_registry(home):
    write(home, {".npmrc": "registry=https://ada:private@npm/\n", ".yarnrc": 'registry "https://yarn/"\n'})
    found = environment.index_variables({"HOME": str(home)})
    assert found["YARN_REGISTRY"] == "https://yarn/" and "NPM_CONFIG_REGISTRY" not in found
    assert environment.npmrc({"HOME": str(home)}) == "registry=https://npm/\n"


def test_the_systems_pip_file_is_left_to_pip_and_followed_by_uv(home):
    write(home, {"etc/pip.conf": "[global]\nindex-url = https://system/\n"})
    assert environment.index_variables({"HOME": str(home)}) == {"UV_DEFAULT_INDEX": "https://system/"}


def test_broken_files_and_values_that_name_a_variable_give_nothing(home):
    files = {".pip/pip.conf": "no section", ".config/uv/uv.toml": "index = 3", ".npmrc": "registry=https://a/${TOKEN}"}
    write(home, files)
    (home / ".yarnrc").write_bytes(b"\xff\x00")
    assert environment.index_variables({"HOME": str(home)}) == {}

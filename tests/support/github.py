"""GitHub on loopback: one private repository, served by real git over HTTP, and its pull requests."""

import asyncio
import os
from base64 import b64encode

from aiohttp import web

from tests.support.harness import git

TOKEN = "ghp_dummy0123"


class Upstream:
    """A bare repository, and a colleague's checkout that pushes to it."""

    def __init__(self, root):
        self.bare, self.checkout = root / "served" / "ada" / "shop.git", root / "shop"
        git(root, "init", "-q", "--bare", "-b", "trunk", self.bare)
        git(root, "init", "-qb", "trunk", self.checkout)
        git(self.checkout, "remote", "add", "origin", self.bare)
        self.commit("README")

    def commit(self, name, branch="trunk"):
        (self.checkout / name).write_text(name)
        git(self.checkout, "add", name)
        git(self.checkout, "commit", "-qm", f"Add {name}")
        git(self.checkout, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")

    def refs(self):
        return git(self.bare, "for-each-ref", "--format=%(refname:short)").split()

    def files(self, branch):
        return git(self.bare, "ls-tree", "--name-only", branch).split()


class GitHubServer:
    def __init__(self, upstream):
        self.upstream = upstream
        self.pulls, self.logins = [], []
        self.allows_drafts, self.refusal, self.moved_to = True, None, ""

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/api/v3/repos/ada/shop", self._repository)
        app.router.add_get("/api/v3/repos/ada/shop/pulls", self._list)
        app.router.add_post("/api/v3/repos/ada/shop/pulls", self._create)
        app.router.add_patch("/api/v3/repos/ada/shop/pulls/{number}", self._edit)
        app.router.add_route("*", "/ada/shop.git/{rest:.*}", self._git)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url, self.url = f"{self.host}/api/v3", f"{self.host}/ada/shop.git"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request, handler):
        if self.moved_to:
            raise web.HTTPMovedPermanently(self.moved_to + request.path_qs)
        is_api = request.path.startswith("/api/")
        self.logins.append(login := request.headers.get("Authorization"))
        if login != (
            f"Bearer {TOKEN}" if is_api else "Basic " + b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        ):
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
            return web.json_response({"message": "Bad credentials"}, status=401, headers=challenge)
        if is_api and self.refusal:
            return web.json_response({"message": self.refusal[1]}, status=self.refusal[0])
        return await handler(request)

    async def _repository(self, _):
        return web.json_response({"default_branch": "trunk"})

    async def _list(self, request):
        return web.json_response([pull for pull in self.pulls if f"ada:{pull['head']}" == request.query["head"]])

    async def _create(self, request):
        pull, number = await request.json(), len(self.pulls) + 1
        if pull.get("draft") and not self.allows_drafts:
            return _invalid("Draft pull requests are not supported in this repository.")
        if not {pull["head"], pull["base"]} <= set(self.upstream.refs()):
            return _invalid("No such branch.")
        if any(other["head"] == pull["head"] for other in self.pulls):
            return _invalid(f"A pull request already exists for ada:{pull['head']}.")
        self.pulls.append({"draft": False, **pull, "number": number, "html_url": f"{self.host}/ada/shop/pull/{number}"})
        return web.json_response(self.pulls[-1], status=201)

    async def _edit(self, request):
        pull = self.pulls[int(request.match_info["number"]) - 1]
        pull |= await request.json()
        return web.json_response(pull)

    async def _git(self, request):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.upstream.bare.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "ada",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        pipe = asyncio.subprocess.PIPE
        backend = await asyncio.create_subprocess_exec("git", "http-backend", env=env, stdin=pipe, stdout=pipe)
        headers, _, body = (await backend.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ", 1) for line in headers.decode().splitlines()))


def _invalid(reason):
    return web.json_response({"message": "Validation Failed", "errors": [{"message": reason}]}, status=422)


def isolate_git(monkeypatch, home):
    """So that no setting or login of whoever runs the tests takes part."""
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    home.mkdir()

"""A program, not a module: inside the sandbox, it starts a page's server and takes a screenshot of the page.

It reads {"browser", "start", "url"} and prints {"png", "problems"} or {"no_browser"}, in JSON.
It leaves the server running: the sandbox ends every process of a command with it.
"""

import base64
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
from playwright.sync_api import ConsoleMessage, Error, Page, Request, Response, Route, sync_playwright

START_SECONDS, LOAD_SECONDS, SETTLE_SECONDS = 60, 30, 5
WIDTH, HEIGHT, MAX_HEIGHT = 1280, 800, 2400
MAX_PROBLEMS, PROBLEM_LENGTH, OUTPUT_LENGTH = 20, 500, 1500


class PageError(Exception):
    """A problem with the page or its server, which the agent can mend."""


class NoBrowserError(Exception):
    """The browser cannot run here, which only the user can mend."""


def main(browser: str, start: str, url: str) -> dict[str, str]:
    try:
        if start:
            serve(start, url)
        png, problems = screenshot_with(browser, url, None if start else Path.cwd())
    except NoBrowserError as error:
        return {"no_browser": str(error)}
    except PageError as error:
        png, problems = b"", [str(error)]
    return {"png": base64.b64encode(png).decode(), "problems": "\n".join(problems)}


def serve(start: str, url: str) -> None:
    """Starts the server, and waits until one of our own processes listens at the URL's port."""
    host, port = address(url)
    if is_served(host, port):
        raise PageError(f"Another program already serves port {port}. Serve the page on another port.")
    with tempfile.TemporaryFile("a+b") as log:
        try:
            server = subprocess.Popen(start, shell=True, stdin=subprocess.PIPE, stdout=log, stderr=log)
        except (OSError, ValueError) as error:
            raise PageError(f"The start command cannot run: {error}") from error
        deadline = time.monotonic() + START_SECONDS
        while not we_listen_at(port):
            # A command that exits 0 may have left its server in the background.
            if (code := server.poll()) or (code == 0 and not our_processes()):
                outcome = f"exited with code {code} before it served port {port}"
            elif time.monotonic() > deadline:
                outcome = f"did not serve port {port} within {START_SECONDS} s"
            else:
                time.sleep(0.1)
                continue
            log.seek(max(log.seek(0, os.SEEK_END) - OUTPUT_LENGTH, 0))
            raise PageError(f"The start command {outcome}.\n{log.read(OUTPUT_LENGTH).decode(errors='replace')}".strip())


def address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def is_served(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=2).close()
    except PermissionError as error:
        raise NoBrowserError("with the network off, this sandbox allows no server; install bubblewrap") from error
    except OSError:
        return False
    return True


def our_processes() -> list[psutil.Process]:
    """The processes that this command started. In every sandbox, our parent adopts their orphans."""
    return [process for process in psutil.Process(os.getppid()).children(recursive=True) if process.pid != os.getpid()]


def we_listen_at(port: int) -> bool:
    for process in our_processes():
        with suppress(psutil.Error):
            listening = [link.laddr for link in process.net_connections("tcp") if link.status == psutil.CONN_LISTEN]
            if any(local and local.port == port for local in listening):
                return True
    return False


def screenshot_with(browser: str, url: str, directory: Path | None) -> tuple[bytes, list[str]]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as playwright:
        variables = {**os.environ, "HOME": home, "TMPDIR": short_name(home)}
        try:
            chromium = playwright.chromium.launch(executable_path=browser, env={**variables}, timeout=60_000)
            tab = chromium.new_page(viewport={"width": WIDTH, "height": HEIGHT}, ignore_https_errors=not directory)
        except Error as error:
            cure = "install one that is no snap or flatpak"
            raise NoBrowserError(f"chromium did not start in the sandbox ({first_line(error)}); {cure}") from error
        if directory:
            tab.route(f"http://{address(url)[0]}/**", lambda route: answer_from(directory, route))
        problems = ProblemCollector(tab)
        try:
            return capture(tab, url), problems.found
        except Error as error:
            return b"", [f"The page did not load: {first_line(error)}", *problems.found]


def short_name(folder: str) -> str:
    """A short path to the folder. Chromium makes a socket in TMPDIR, whose path has about 100 bytes."""
    return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}" if sys.platform == "linux" else "/tmp"


def answer_from(directory: Path, route: Route) -> None:
    """Answers a request with a file as a web server would. Modules and `fetch` do not work at a file: URL."""
    path = directory / unquote(urlsplit(route.request.url).path).lstrip("/")
    with suppress(OSError, ValueError):
        if path.is_dir() and not urlsplit(route.request.url).path.endswith("/"):
            return route.fulfill(content_type="text/html", body="<script>location.pathname += '/'</script>")
        path = path / "index.html" if path.is_dir() else path
        if path.is_file() and path.resolve().is_relative_to(directory):
            return route.fulfill(path=path)
    return route.fulfill(status=404, body="No such file")


def capture(tab: Page, url: str) -> bytes:
    tab.set_default_timeout(LOAD_SECONDS * 1000)
    tab.goto(url)
    with suppress(Error):
        tab.wait_for_load_state("networkidle", timeout=SETTLE_SECONDS * 1000)
    png = tab.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": MAX_HEIGHT})
    host, port = address(tab.url)
    if (host, port) != address(url) and not (host in ("localhost", "127.0.0.1", "::1") and we_listen_at(port)):
        raise PageError(f"The page leads away to {tab.url[:PROBLEM_LENGTH]}, which the start command does not serve.")
    return png


def first_line(error: Error) -> str:
    return error.message.partition("\n")[0][:150]


class ProblemCollector:
    """Collects a page's uncaught exceptions, console errors and failed requests."""

    def __init__(self, tab: Page) -> None:
        self.found: list[str] = []
        tab.on("pageerror", lambda error: self._add(f"Uncaught exception: {error.stack or error.message}"))
        tab.on("console", self._logged)
        tab.on("response", self._answered)
        tab.on("requestfailed", self._failed)

    def _logged(self, message: ConsoleMessage) -> None:
        if message.type in ("error", "assert") and not message.text.startswith("Failed to load resource:"):
            self._add(f"Console error: {message.text}")

    def _answered(self, response: Response) -> None:
        if response.status >= 400:
            self._add_load(response.url, f"HTTP {response.status}")

    def _failed(self, request: Request) -> None:
        if request.failure != "net::ERR_ABORTED":
            self._add_load(request.url, f"Failed to load ({request.failure})")

    def _add_load(self, url: str, fault: str) -> None:
        if not Path(urlsplit(url).path).name.startswith("favicon."):
            self._add(f"{fault}: {url}")

    def _add(self, problem: str) -> None:
        if len(self.found) < MAX_PROBLEMS and problem[:PROBLEM_LENGTH] not in self.found:
            self.found.append(problem[:PROBLEM_LENGTH])


if __name__ == "__main__":
    json.dump(main(**json.load(sys.stdin)), sys.stdout)

"""The variables that a command gets: a few of the bot's, and a home of its own."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

PRIVATE_FOLDERS = ("home", "tmp")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PLAIN = _names("""
    PATH LANG LANGUAGE TZ TERM USER LOGNAME NO_COLOR LD_LIBRARY_PATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT PYENV_VERSION RBENV_ROOT RBENV_VERSION NVM_DIR NVM_BIN
    ASDF_DIR ASDF_DATA_DIR VOLTA_HOME RUSTUP_TOOLCHAIN GOFLAGS GOTOOLCHAIN
    PIP_TRUSTED_HOST PIP_NO_INDEX PIP_DEFAULT_TIMEOUT PIP_DISABLE_PIP_VERSION_CHECK UV_NATIVE_TLS GOSUMDB GONOSUMDB
    UV_INSECURE_HOST YARN_UNSAFE_HTTP_WHITELIST
""")
_INDEXES = _names("""
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL
    UV_FIND_LINKS NPM_CONFIG_REGISTRY YARN_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY GOPROXY
    BUNDLE_MIRROR__ALL BUNDLE_MIRROR__RUBYGEMS__ORG
""")
_NAMING_FILES = _names("""
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO NIX_SSL_CERT_FILE
    PIP_CERT CARGO_HTTP_CAINFO NPM_CONFIG_CAFILE PIP_CONFIG_FILE PIP_CONSTRAINT PIP_FIND_LINKS UV_FIND_LINKS
    RUSTUP_HOME JAVA_HOME GOROOT DOTNET_ROOT
""")
# What the loader, a shell, an interpreter, git or an agent program takes as an order.
_STEERING = re.compile(
    r"(LD|DYLD|LC|XDG|GIT|BASH|SSL|OPENSSL|GLIBC|MALLOC|NODE|BUN|NPM_CONFIG|PYTEST|RALPH"
    r"|ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE_(GEMINI|GENAI|VERTEX)|OPENCODE)_\w*|(PYTHON|PERL5?|RUBY)[A-Z]+"
    r"|HOME|TMPDIR|PWD|SHELL|SHELLOPTS|BASHOPTS|ENV|IFS|CDPATH|PS4|ZDOTDIR|GCONV_PATH|LOCPATH|NLSPATH"
    r"|JAVA_TOOL_OPTIONS|CLAUDECODE|GOOGLE_(API_KEY|CLOUD_PROJECT|CLOUD_LOCATION)"
)
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


def inherited(environ: Mapping[str, str]) -> dict[str, str]:
    kept = {"PATH": os.defpath, "LANG": "C.UTF-8"}
    for name, value in environ.items():
        if name.upper() in _INDEXES:
            kept[name] = without_logins(value)
        elif name.upper() in _PLAIN or name.upper() in _NAMING_FILES or name.startswith("LC_"):
            kept[name] = value
    return kept


def without_logins(addresses: str) -> str:
    return _LOGIN.sub("", addresses)


def is_reserved(name: str) -> bool:
    """Whether a chat's secret of that name could subvert the sandbox, the gate or the agent."""
    return name in _PLAIN | _INDEXES | _NAMING_FILES or _STEERING.fullmatch(name) is not None


def named_files(variables: Mapping[str, str]) -> Iterator[Path]:
    """What must be readable for these variables to work."""
    for name, value in variables.items():
        if name.upper() in _NAMING_FILES:
            parts = {value, *re.split(r"[\s:]+", value.replace("file://", ""))}
            yield from (Path(part) for part in parts if part.startswith("/") and not part.startswith("//"))


def private(scratch: Path) -> dict[str, str]:
    home, temporary = (scratch / name for name in PRIVATE_FOLDERS)
    return {"HOME": str(home), "TMPDIR": str(temporary), "XDG_CACHE_HOME": str(home / ".cache")}

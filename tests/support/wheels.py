"""A package index in a folder, so that real installs need no network."""

from importlib.metadata import distribution
from zipfile import ZipFile

WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def add_wheel(folder, name, files, version="1.0", metadata=""):
    info = f"{name}-{version}.dist-info"
    metadata = metadata or f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, content in {
            **files,
            f"{info}/METADATA": metadata,
            f"{info}/WHEEL": WHEEL,
            f"{info}/RECORD": "",
        }.items():
            wheel.writestr(path, content)


def add_pytest(folder):
    """The one that runs this test, packed again with what it needs."""
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        installed = distribution(name)
        code = {
            str(file): file.read_binary() for file in installed.files if file.suffix == ".py" and ".." not in file.parts
        }
        add_wheel(folder, name, code, installed.version, installed.read_text("METADATA"))

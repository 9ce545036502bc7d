"""The `ralph-doc` command inside each kind of sandbox."""

from core.documents.launcher import DocumentCommand
from tests.support.harness import ROOT

EVERYTHING = """
printf 'Item,Sold\\nRye,3\\n' > a.csv; echo '# Größe ![](a.png)' > a.md
mkdir core; echo 'raise SystemExit(9)' | tee typst.py > core/__init__.py; export PYTHONPATH=$PWD
ralph-doc chart bar a.csv a.png && ralph-doc pdf a.md a.pdf && ralph-doc word a.md a.docx
ralph-doc workbook a.csv a.xlsx
"""


async def test_it_runs_with_no_network_and_shows_no_more_than_it_needs(open_shell, home, tmp_path):
    (home / ".fonts").mkdir()
    (home / "diary").write_text("private")
    launcher = DocumentCommand.under(tmp_path / "workspace/commands")
    shell = launcher.on_path_of(await open_shell(readable=launcher.install(), network=False))
    ran = await shell.run(EVERYTHING)
    assert ran.exit_code == 0 and ran.stdout.count("Wrote") == 4, ran.stderr
    assert (await shell.run(["ls", str(home / ".fonts")])).exit_code == 0
    for refused in (f"cat {home}/diary", f"cat {ROOT}/pyproject.toml", 'echo >> "$(command -v ralph-doc)"'):
        assert (await shell.run(refused)).exit_code, refused

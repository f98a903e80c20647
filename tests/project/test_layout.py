import ast
import re
import tomllib

import pytest

from gearwarden.tools.cli import COMMANDS, main
from support import ROOT

MAY_IMPORT = {
    "kernels": set(),
    "firmware_bridge": {"kernels"},
    "models": {"kernels"},
    "agent": {"kernels", "firmware_bridge", "models"},
    "tools": {"kernels", "firmware_bridge", "models", "agent"},
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for imported in re.findall(r"gearwarden\.(\w+)", ast.unparse(node)):
                    assert imported in {folder, *MAY_IMPORT[folder]}, f"{path}:{node.lineno}"


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in MAY_IMPORT for path in (ROOT / top).rglob("*.py")}
    assert {".".join(("gearwarden", *f.relative_to(ROOT).parts)) for f in folders} <= set(listed)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"gearwarden {command}" in capsys.readouterr().out


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"

"""Checks that there is no cycle in which file uses which. Usage: check_cycles.py BUILD"""

import ast
import graphlib
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The folders that are linked together, within which a symbol has one meaning.
PROGRAMS = (("protocol", "kernels", "daemon"), ("protocol", "client"))
PACKAGES = ROOT / "client" / "python"

Graph = dict[Path, set[Path]]


def symbols(object_file: Path, which: str) -> list[str]:
    """Weak symbols are left out: a template's instance is in every file that uses it."""
    listing = subprocess.check_output(["nm", "--extern-only", "--portability", which, object_file], text=True)
    return [name for name, kind, *_ in map(str.split, listing.splitlines()) if kind in "BDRTU"]


def calls(build: Path, folders: tuple[str, ...]) -> Graph:
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        if any(source.is_relative_to(ROOT / folder) for folder in folders):
            objects[source] = Path(entry["directory"], words[words.index("-o") + 1])
    homes = {name: source for source, file in objects.items() for name in symbols(file, "--defined-only")}
    return {
        source: {homes[name] for name in symbols(file, "--undefined-only") if name in homes}
        for source, file in objects.items()
    }


def imported(source: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            choices = [[PACKAGES.joinpath(*alias.name.split("."))] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = source.parents[node.level - 1] if node.level else PACKAGES
            module = base.joinpath(*(node.module or "").split("."))
            choices = [[module / alias.name, module] for alias in node.names]
        else:
            continue
        for modules in choices:
            files = [file for path in modules for file in (path.with_suffix(".py"), path / "__init__.py")]
            yield from [file for file in files if file.exists()][:1]


def cycles(build: Path) -> Iterator[str]:
    graphs = [calls(build, folders) for folders in PROGRAMS]
    graphs.append({source: set(imported(source)) for source in (PACKAGES / "gpujob").rglob("*.py")})
    for graph in graphs:
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield "a cycle: " + " uses ".join(str(file.relative_to(ROOT)) for file in reversed(error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(cycles(Path(sys.argv[1]))) or None)

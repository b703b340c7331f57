#!/usr/bin/env python3
"""Checks the source against the tree and the rules of import in docs/architecture.md."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MANUAL = ROOT / "docs/architecture.md"
FOLDER_ROOTS = ("lib.rs", "mod.rs")
SYNCHRONOUS = ("src/api", "src/model", "src/manifests", "src/packing", "src/planner", "src/replay")


def documented() -> dict[str, list[str]]:
    """Each row of the manual's tables that names a folder, with the folders in its last cell."""
    rows = re.findall(r"^\| `((?:src|providers)[\w/]*)` \|.*\|(.*)\|$", MANUAL.read_text(), re.MULTILINE)
    return {folder: re.findall(r"`([\w/]+)`", allowed) for folder, allowed in rows}


def crate_imports() -> dict[str, set[str]]:
    command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
    packages = json.loads(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)["packages"]
    folders = {package["name"]: name(Path(package["manifest_path"]).parent) for package in packages}
    return {
        folders[package["name"]]: {
            folders[used["name"]] for used in package["dependencies"] if used["name"] in folders and not used["kind"]
        }
        for package in packages
        if folders[package["name"]] != "."
    }


def name(path: Path) -> str:
    return str(path.relative_to(ROOT))


def code(file: Path) -> str:
    return re.sub(r"//.*", "", file.read_text().partition("#[cfg(test)]\nmod tests")[0])


def paths(text: str) -> Iterator[list[str]]:
    """The paths in a use tree, such as `a::{b, c::{d, e}}`."""
    prefixes: list[list[str]] = [[]]
    current: list[str] = []
    for token in [*re.findall(r"\w+|[{},]", re.sub(r" as \w+", "", text)), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + current)
        elif token in "},":
            if current:
                yield prefixes[-1] + current
            if token == "}":
                prefixes.pop()
        else:
            current = [*current, token]
            continue
        current = []


def module_of(file: Path) -> Path:
    return file.parent if file.name in FOLDER_ROOTS else file.with_suffix("")


def file_of(module: Path) -> Path | None:
    files = [module.with_suffix(".rs"), *(module / root for root in FOLDER_ROOTS)]
    return next((file for file in files if file.is_file()), None)


def resolve(module: Path, path: list[str]) -> Path:
    """The module that defines what `path` names, behind any re-exports."""
    for index, segment in enumerate(path):
        if segment == "crate":
            module = next(folder for folder in [module, *module.parents] if (folder / "lib.rs").is_file())
        elif segment == "super":
            module = module.parent
        elif file_of(module / segment):
            module = module / segment
        elif segment != "self":
            file = file_of(module) if index else None
            trees = re.findall(r"\buse ([^;]+);", code(file)) if file else []
            origins = (origin for tree in trees for origin in paths(tree) if origin[-1] == segment)
            return next((resolve(module, origin + path[index + 1 :]) for origin in origins), module)
    return module


def module_imports() -> dict[Path, set[Path]]:
    """Between the files and folders of each folder. What a folder's root defines is common to them."""
    edges: dict[Path, set[Path]] = defaultdict(set)
    for file in [*ROOT.glob("src/**/*.rs"), *ROOT.glob("providers/*/src/**/*.rs")]:
        text, module = code(file), module_of(file)
        for tree in re.findall(r"\buse ([^;]+);", text) + re.findall(r"\b(?:crate|super)(?:::\w+)+", text):
            for target in (resolve(module, path) for path in paths(tree)):
                parted = next(
                    (at for at, (a, b) in enumerate(zip(module.parts, target.parts, strict=False)) if a != b), 0
                )
                if parted:
                    edges[Path(*module.parts[: parted + 1])].add(Path(*target.parts[: parted + 1]))
    return edges


def problems() -> Iterator[str]:
    allowed, crates, modules = documented(), crate_imports(), module_imports()
    folders = {name(file.parent) for file in ROOT.glob("src/*/**/*.rs")} | crates.keys()
    yield from (f"{folder} is not in the tree" for folder in sorted(folders - allowed.keys()))
    yield from (f"{folder} does not exist" for folder in sorted(allowed.keys() - folders))
    for crate, used in crates.items():
        may_use = {"providers/api", *(name if "/" in name else f"src/{name}" for name in allowed.get(crate, []))}
        yield from (f"{crate} may not import {other}" for other in sorted(used - may_use))
    for module, targets in modules.items():
        for target in sorted(targets):
            if name(module) in allowed and target.is_dir() and target.name not in allowed[name(module)]:
                yield f"{name(module)} may not import {name(target)}"
    for crate in SYNCHRONOUS:
        files = sorted((ROOT / crate).glob("**/*.rs"))
        yield from (f"{name(file)} may not be async" for file in files if re.search(r"\basync\b", code(file)))
    for folder in sorted({module.parent for module in modules}):
        try:
            TopologicalSorter({module: modules[module] for module in modules if module.parent == folder}).prepare()
        except CycleError as error:
            yield "a circle of imports: " + " <- ".join(map(name, error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(f"{name(MANUAL)}: {problem}" for problem in problems()) or None)

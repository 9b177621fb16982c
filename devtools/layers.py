#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Checks the trees of devtools/layers.ini that hold any of FILES: every file is in a layer,
includes go down, and neither they nor the calls between files form a circle. Calls are read from
the objects that BUILD has.

    layers.py BUILD FILE...
"""

import configparser
import ctypes
import graphlib
import json
import os
import re
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Optional

C_LIBRARY = ctypes.CDLL("libc.so.6")


def circle(uses: Mapping[Path, Iterable[Path]]) -> list[Path]:
    """Files of which each uses the next, with the first one again at the end; or none."""
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


class Tree:
    def __init__(self, root: str, layers: Mapping[str, str]) -> None:
        self.root = Path(root)
        self.below = {layer: names.split() for layer, names in layers.items()}
        self.files = sorted(self.root.rglob("*.[ch]"))

    def layer_of(self, path: Path) -> Optional[str]:
        name = str(path.relative_to(self.root))
        return next((layer for layer in self.below
                     if fnmatch(name, layer) or name.startswith(layer + "/")), None)

    def reach(self, layer: Optional[str]) -> set[Optional[str]]:
        return {layer}.union(*map(self.reach, self.below[layer] if layer else []))

    def includes(self, path: Path) -> Iterator[Path]:
        for name in re.findall(r'^#\s*include "(.*)"', path.read_text(), re.M):
            places = (Path(os.path.normpath(folder / name)) for folder in (path.parent, self.root))
            found = next((place for place in places if place.exists()), None)
            if found is not None and found.is_relative_to(self.root):
                yield found

    def misplaced(self) -> Iterator[str]:
        for path in self.files:
            if self.layer_of(path) is None:
                yield f"{path} is in no layer of devtools/layers.ini"
                continue
            for header in self.includes(path):
                if self.layer_of(header) not in self.reach(self.layer_of(path)):
                    yield f"{path} includes {header}, which is not below it"

    def calls(self, build: Path) -> dict[Path, dict[Path, str]]:
        """For each file, the files whose functions it uses, with one such function."""
        defined: dict[str, list[Path]] = {}
        used: dict[Path, set[str]] = {}
        for unit in json.loads((build / "compile_commands.json").read_text()):
            source = Path(os.path.relpath(Path(unit["directory"], unit["file"])))
            output = Path(unit["directory"], unit["output"])
            if source not in self.files or not output.exists():
                continue
            symbols = subprocess.check_output(["nm", "-gP", output], text=True)
            for name, kind in re.findall(r"^(\S+) ([TU])", symbols, re.M):
                if hasattr(C_LIBRARY, name):
                    continue  # The lab's preloaded library stands in for some of these.
                if kind == "T":
                    defined.setdefault(name, []).append(source)
                else:
                    used.setdefault(source, set()).add(name)
        # Several programs of a tree may define one name. The caller's neighbour is the one meant.
        return {source: {max(defined[name], key=lambda other: len(os.path.commonpath(
                    [source, other]))): name for name in sorted(names) if name in defined}
                for source, names in used.items()}

    def circles(self, build: Path) -> Iterator[str]:
        calls = self.calls(build)
        if files := circle({path: self.includes(path) for path in self.files}):
            yield "a circle of includes: " + ", ".join(map(str, files))
        if files := circle(calls):
            yield "a circle of calls:" + "".join(
                f"\n  {caller} uses {calls[caller][callee]}() of {callee}"
                for caller, callee in zip(files, files[1:]))


def main() -> None:
    build, *files = map(Path, sys.argv[1:])
    trees = configparser.ConfigParser()
    trees.read_string(Path("devtools/layers.ini").read_text())
    findings: list[str] = []
    for root in trees.sections():
        if any(path.is_relative_to(root) for path in files):
            tree = Tree(root, trees[root])
            findings += [*tree.misplaced(), *tree.circles(build)]
    for finding in findings:
        print(finding)
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()

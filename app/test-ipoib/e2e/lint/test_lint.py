# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite lint: every linter is content with every file."""

import json
import subprocess

import pytest

from harness.paths import ROOT


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("tool", ["clang-format", "clang-tidy", "shellcheck", "flake8", "mypy",
                                  "layers"])
def test_linter_finds_nothing(tool):
    done = subprocess.run([ROOT / "devtools/lint.sh", "-t", tool], stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("more, complaint", [
    ({"tree/low/b.c": "int low(void) { return 0; }"}, ""),
    ({"tree/low/b.c": '#include "../high/a.h"'}, "tree/low/b.c includes tree/high/a.h"),
    ({"tree/low/b.c": "int high(void); int low(void) { return high(); }"}, "circle of calls"),
    ({"tree/low/b.h": '#include "c.h"', "tree/low/c.h": '#include "b.h"'}, "circle of includes"),
    ({"tree/b.c": ""}, "tree/b.c is in no layer")],
    ids=["clean", "include", "call", "headers", "stray"])
def test_what_the_check_of_layers_finds(tmp_path, more, complaint):
    files = {"tree/high/a.h": "", **more,
             "tree/high/a.c": '#include "a.h"\nint low(void); int high(void) { return low(); }'}
    for name, text in {**files, "devtools/layers.ini": "[tree]\nlow =\nhigh = low"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    units = [{"directory": str(tmp_path), "file": name, "output": name + ".o"}
             for name in files if name.endswith(".c")]
    for unit in units:
        subprocess.run(["cc", "-c", unit["file"], "-o", unit["output"]], cwd=tmp_path, check=True)
    (tmp_path / "compile_commands.json").write_text(json.dumps(units))
    done = subprocess.run([ROOT / "devtools/layers.py", tmp_path, *files], cwd=tmp_path,
                          capture_output=True, text=True)
    assert done.returncode == bool(complaint) and complaint in done.stdout, done

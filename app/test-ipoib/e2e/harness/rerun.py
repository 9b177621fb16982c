# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Runs other suites under other conditions, from a test."""

import os
import re
import subprocess
import sys
from typing import Sequence

from .paths import ROOT


def run_suites(suites: Sequence[str], selection: str, **variables: str) -> int:
    """Runs the default tests that SELECTION picks, of which none may fail. Returns how many
    passed. The variables are those of bed.py."""
    done = subprocess.run(
        [sys.executable, "-Bm", "pytest", "-q", "--tb=short", "-m", "not full", "-k", selection,
         *(f"app/test-ipoib/e2e/{suite}" for suite in suites)],
        cwd=ROOT, env={**os.environ, "PYTEST_ADDOPTS": "", **variables}, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    passed = re.search(r"^(\d+) passed, 0 failed", done.stdout, re.M)
    assert done.returncode == 0 and passed, done.stdout[-20000:]
    return int(passed[1])

# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Runs a dpdk-test suite."""

import os
import re
import subprocess
from typing import Mapping, Optional, Sequence

from .paths import BUILD

EAL = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "256"]


def run_unit(name: str, prefix: Sequence[str] = (), eal: Sequence[str] = (),
             env: Optional[Mapping[str, str]] = None, program: str = "dpdk-test-ipoib") -> str:
    """Runs suite NAME behind the command PREFIX. Every case must run and pass."""
    done = subprocess.run([*prefix, str(BUILD / program), *EAL, *eal],
                          env={**os.environ, **(env or {}), "DPDK_TEST": name},
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert re.search(r"Tests Passed :\s+[1-9]", done.stdout), done.stdout
    assert not re.search(r"Tests (Skipped|Unsupported) ?:\s+[1-9]", done.stdout), done.stdout
    return done.stdout

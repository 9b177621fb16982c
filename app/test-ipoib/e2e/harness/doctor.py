# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Runs dpdk-ipoib-doctor, and reads its report."""

import json
import subprocess
from typing import Any, Sequence, Union

from .lab import Lab
from .paths import BUILD

DOCTOR = BUILD / "dpdk-ipoib-doctor"
Report = dict[str, Any]


def examine(lab: Lab, host: str, *options: Union[str, bytes], wrapper: Sequence[str] = (),
            timeout: float = 200) -> Report:
    """Returns the report, with its checks by name."""
    done = subprocess.run([*wrapper, *lab.prefix(host), str(DOCTOR), "--json", *options],
                          capture_output=True, timeout=timeout, check=False)
    report: Report = json.loads(done.stdout.decode())
    checks = {check.pop("check"): check for check in report["checks"]}
    assert len(checks) == len(report["checks"]), "a check has reported twice"
    report["checks"] = checks
    assert done.returncode == (report["verdict"] == "problem"), report
    for check in checks.values():
        assert (check["cure"] is None) == (check["verdict"] == "ok"), check
    return report


def problems(report: Report) -> dict[str, dict[str, str]]:
    return {name: check for name, check in report["checks"].items()
            if check["verdict"] == "problem"}


def assert_only_problem(report: Report, name: str, finding: str, cure: str) -> None:
    found = problems(report)
    assert list(found) == [name], found or report
    assert finding in found[name]["finding"] and cure in found[name]["cure"], found

# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What the scripts provide, and what they say where they may not, or cannot, install packages."""

import os
import re

import pytest

from harness.checkout import copy_checkout, run
from harness.paths import ROOT

SETUP = ROOT / "devtools/setup.sh"


@pytest.fixture
def elsewhere(tmp_path):
    """Runs set-up on a system that gives another name, and whose apt-get must not be used."""
    def set_up(system="ID=arch", **env):
        (tmp_path / "os-release").write_text(system + "\n")
        return run("unshare", "--map-root-user", "--mount", "sh", "-ec",
                   'mount --bind os-release /etc/os-release; mount --bind /bin/false '
                   '/usr/bin/apt-get; exec "$0"', SETUP, cwd=tmp_path, fails=True,
                   env={"IPOIB_BUILD": tmp_path / "build", "IPOIB_DEPS": tmp_path / "deps", **env})
    return set_up


@pytest.mark.parametrize("system, has_dnf", [
    ("ID=arch", False), ("ID=fedora", True), ('ID="rocky"\nID_LIKE="rhel centos fedora"', True),
], ids=["arch", "fedora", "rocky"])
def test_another_distribution_is_told_what_it_lacks(elsewhere, tmp_path, system, has_dnf):
    said = elsewhere(system, PKG_CONFIG_LIBDIR=tmp_path, PKG_CONFIG_PATH="")
    assert "libdpdk: DPDK 22.11 or later" in said and "libibumad" in said
    assert "meson" not in said and "pytest" not in said
    assert ("  dnf install 'pkgconfig(libdpdk)' 'pkgconfig(libibverbs)' " in said) == has_dnf
    assert os.listdir(tmp_path) == ["os-release"]


def test_the_source_of_another_dpdk_is_refused(elsewhere, tmp_path):
    (tmp_path / "ABI_VERSION").write_text("22.0\n")
    (tmp_path / "VERSION").write_text("21.11.0\n")
    assert "dpdk_src holds DPDK 21.11.0" in elsewhere(DPDK_SRC=tmp_path)


def test_a_folder_that_is_no_source_tree_is_refused(tmp_path):
    assert "not a DPDK source tree" in run(SETUP, env={"DPDK_SRC": tmp_path}, fails=True)


def test_a_user_without_sudo_is_told_which_packages_root_must_install(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout")
    # No package is called awk, but several provide it.
    (checkout / "devtools/packages/more.txt").write_text("awk\nnet-ipoib-absent\n")
    # Hides sudo while it still may mount, then becomes an ordinary user.
    said = run("unshare", "--map-root-user", "--mount", "sh", "-ec",
               '[ ! -e /usr/bin/sudo ] || mount --bind /dev/null /usr/bin/sudo;'
               'exec unshare --map-user=1000 --map-group=1000 "$0"', checkout / "devtools/setup.sh",
               env={"IPOIB_BUILD": tmp_path / "build", "IPOIB_DEPS": tmp_path / "deps"}, fails=True)
    assert said == "setup.sh: install these packages as root: net-ipoib-absent\n"


def script(text, **keywords):
    return run("bash", "-c", f"set -euo pipefail; . {ROOT}/devtools/provide.sh; {text}", "script",
               **keywords)


def test_a_suite_is_given_the_parts_that_its_imports_need():
    parts = {"apps": "apps", "fuzz": "clang", "linux": "linux", "pair": "routing"}
    for suite in {path.parent for path in ROOT.glob("app/test-ipoib/e2e/*/test_*.py")}:
        imports = " ".join(re.findall(r"(?m)^from harness(\.\w+| import .*)", "".join(
            path.read_text() for path in suite.glob("*.py"))))
        needed = {parts[name] for name in re.findall(r"\w+", imports) if name in parts}
        assert needed <= set(script(f"with_needs {suite.name}").split()), suite.name


def test_a_long_step_shows_its_progress_and_why_it_failed(tmp_path):
    said = script("step() { echo early; echo late; echo cause; return 1; };"
                  "read() { builtin read \"$@\" && SECONDS=$((SECONDS + 6)); };"
                  "with_progress working step", env={"TMPDIR": tmp_path}, fails=True)
    [log] = tmp_path.iterdir()
    assert said == ("script: working\n  late\nearly\nlate\ncause\n"
                    f"script: working failed: see {log}\n")

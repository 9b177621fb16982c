# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The README's commands in a minimal Debian 12 and 13, which proves devtools/packages complete.

The tests follow one another on the same system. IPOIB_FRESH_ROOT names a folder in which to keep
the systems between runs, and IPOIB_FRESH_TESTS holds arguments for their test.sh, which otherwise
runs every suite.
"""

import os
import re
import resource
import shlex
import shutil
from pathlib import Path

import pytest

from harness.checkout import copy_checkout, run
from harness.manual import commands

pytestmark = [pytest.mark.full, pytest.mark.timeout(7200),
              pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")]

CHECKOUT = "srv/net_ipoib"
DEMO_MB = 600
# Not chroot, in which the kernel refuses the user namespaces that the tests make. Nothing started
# inside outlives the PID namespace.
ENTER = """
mount --bind "$0" "$0"
cd "$0"
mount -t proc proc proc
mount --rbind /sys sys
mount --rbind /dev dev
pivot_root . mnt
umount -l /mnt
env -i PATH=/usr/bin:/usr/sbin "$@"
"""


def inside(root, user, script):
    return run("unshare", "--mount", "--pid", "--fork", "--kill-child", "bash", "-ec", ENTER, root,
               "runuser", "-l", user, "-c", f"set -e; cd /{CHECKOUT}; {script}")


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def debian(request, tmp_path_factory):
    kept = os.environ.get("IPOIB_FRESH_ROOT")
    root = Path(kept, request.param) if kept else tmp_path_factory.mktemp(request.param)
    if not (root / "etc/debian_version").exists():
        run("debootstrap", "--variant=minbase", request.param, root)
    copy_checkout(root / CHECKOUT)
    if not (root / "home/user").exists():
        # It reaches the archive as this machine does, and starts no daemon.
        (root / "etc/apt/apt.conf.d/50host").write_text(
            run("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::Check-Date",
                "Acquire::Check-Valid-Until"))
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        inside(root, "root", "useradd --create-home user; apt-get clean")
    yield root
    if not kept:
        shutil.rmtree(root)


def readme(number):
    return commands("README", "devtools/demo.sh")[number].partition("#")[0]


def used(root):
    """The megabytes below ROOT, and the CPU time of the commands so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return int(run("du", "-sx", "-BMB", root).partition("MB")[0]), usage.ru_utime + usage.ru_stime


def test_the_demo_is_light(debian):
    if (debian / "usr/bin/gcc").exists():
        pytest.skip("the kept system is no longer minimal")
    before = used(debian)
    inside(debian, "root", readme(0))
    megabytes, seconds = (now - then for now, then in zip(used(debian), before))
    print(f"{megabytes} MB, {seconds:.0f} s of CPU")
    assert megabytes <= DEMO_MB
    assert re.findall(r"\S*(?:linux-image|qemu|shark|clang|shellcheck|flake8|mypy)\S*",
                      inside(debian, "root", "dpkg-query -W; cat build/deps/*/.packages")) == []


def use_installed(debian, iblab):
    """The README's commands for a host with an adapter, until testpmd has shown its counters."""
    _, doctor, testpmd = commands("README", "rxonly")
    printed = inside(debian, "root", f"""
        IBLAB_OPENSM=build/deps/opensm {iblab} up
        {iblab} exec h1 {doctor}
        {iblab} exec h1 {testpmd.replace("--stats-period=1", "")}
        {iblab} down""")
    assert "Use --vdev=" in printed and "start packet forwarding" in printed


def test_the_driver_and_its_tools_are_installed_alone(debian):
    inside(debian, "root", commands("README", "rxonly")[0])
    try:
        assert sorted(os.listdir(debian / "usr/local/bin")) == [
            "dpdk-ipoib-doctor", "dpdk-ipoib-gro-pcap", "dpdk-l3fwd-ipoib"]
        inside(debian, "root", "pkg-config --exists librte_net_ipoib")
        use_installed(debian, "$(find build -maxdepth 2 -name iblab -type l | head -n 1)")
    finally:
        inside(debian, "root", "ninja -C build/install uninstall")


def test_apt_installs_the_packages_and_plain_testpmd_finds_the_driver(debian):
    inside(debian, "root",
           "devtools/deb.sh; apt-get -y install --no-install-recommends ./build/deb/*.deb")
    try:
        use_installed(debian, "iblab")
    finally:
        inside(debian, "root", "apt-get -y purge iblab 'librte-ipoib-gro*'")


def test_a_user_runs_the_demo_and_the_tests(debian):
    # Root installs the packages. The user must be able to unpack them too.
    inside(debian, "root", "devtools/setup.sh; rm -r build/deps/opensm; chown -R user: .")
    inside(debian, "user", readme(0))
    chosen = shlex.join(shlex.split(os.environ.get("IPOIB_FRESH_TESTS", "")))
    printed = inside(debian, "user", f"{readme(1)} {chosen}")
    print(printed[-4000:])
    assert " passed, 0 failed" in printed

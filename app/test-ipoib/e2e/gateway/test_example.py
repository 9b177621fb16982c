# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The router as people meet it: built from its folder alone, and in the demo."""

import os
import shutil
import subprocess

import pytest

from harness.paths import BUILD, ROOT

pytestmark = pytest.mark.full


def run(*command, **keywords):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          **keywords)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_it_builds_against_the_installed_libraries_alone(tmp_path):
    stage, source = tmp_path / "stage", tmp_path / "source"
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", stage)
    shutil.copytree(ROOT / "examples/l3fwd-ipoib", source, ignore=shutil.ignore_patterns("build"))

    def folders(*names):
        return ":".join(str(next(stage.rglob(name)).parent) for name in names)

    libraries = folders("librte_net_ipoib.so", "librte_ipoib_gro.so")
    env = {**os.environ, "PKG_CONFIG_PATH": folders("librte_ipoib_gro.pc"),
           "CPATH": folders("rte_pmd_ipoib.h", "rte_ipoib_gro.h"), "LIBRARY_PATH": libraries,
           "LD_LIBRARY_PATH": libraries}
    run("make", "-C", source, env=env)
    assert run(source / "build/dpdk-l3fwd-ipoib", "--check", "--addr=0,192.0.2.1/24",
               env=env) == "R192.0.2.0/24 0\n"


def test_the_demo_succeeds():
    assert run(ROOT / "devtools/demo.sh", "gateway").count("arrived intact") == 4


@pytest.mark.timeout(900)
def test_tcp_lives_through_each_failover_of_the_pair():
    assert "Both streams lived" in run(ROOT / "devtools/demo.sh", "failover")


def test_forwarding_and_each_feature_keep_to_their_instructions():
    assert "the target is 120" in run(ROOT / "devtools/bench.sh", "gateway")

# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite perf: the driver compiles for arm64, and has its barriers there.

The lab cannot catch a missing barrier, so ours were checked by reading libmlx5:

                              x86-64: libmlx5  ours       arm64: libmlx5 44  64         ours
    after a CQE's owner bit           lfence   compiler          dsb ld      dmb oshld  dmb oshld
    before a doorbell record          compiler compiler          dsb st      dmb oshst  dmb oshst
    around a doorbell register        sfence   sfence            dsb st      dsb st     dsb st
    before CQEs are given back        none     compiler          none        none       dmb oshst

CQEs are given back with a releasing store. x86 does not reorder loads from ordinary memory, where
the CQ lies, so the lfence orders nothing more; DPDK's rte_io_rmb() leaves it out too. libmlx5 locks
a doorbell register that QPs share, since it may copy a whole WQE there. The driver writes only
eight bytes, in one store.
"""

import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.paths import BUILD, ROOT

DRIVER = ROOT / "drivers/net/ipoib"
WITH_BARRIERS = ["ring/cq.c", "rxtx/burst_direct.c"]


@pytest.fixture
def cross(tmp_path):
    """Runs clang with the installed DPDK's portable headers and the Arm ones of its source."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    source = next(option["value"] for option in options if option["name"] == "dpdk_src")
    commands = {(BUILD / each["file"]).resolve(): shlex.split(each["command"])
                for each in json.loads((BUILD / "compile_commands.json").read_text())}
    includes = subprocess.check_output(["pkg-config", "--cflags-only-I", "libdpdk"], text=True)
    config = next(path for flag in includes.split()
                  for path in Path(flag[2:]).glob("rte_build_config.h"))
    (tmp_path / config.name).write_text(
        re.sub(r"#define RTE_(ARCH_X86|TOOLCHAIN_GCC|CACHE_LINE_SIZE|USE_LIBBSD).*", "",
               config.read_text())
        + "".join(f"#define RTE_{name}\n" for name in
                  ["ARCH_ARM64 1", "FORCE_INTRINSICS 1", "CACHE_LINE_SIZE 128"]))
    (tmp_path / "rte_config.h").write_text(config.with_name("rte_config.h").read_text())

    def run(path, *flags):
        own = [word for word in commands[path] if word.startswith(("-I", "-isystem", "-D"))]
        done = subprocess.run(
            ["clang", "--target=aarch64-linux-gnu", "-march=armv8-a+crc", "-std=gnu11", "-Wall",
             "-Wextra", "-Werror", "-Wno-address-of-packed-member", "-Wno-override-init",
             f"-isystem{tmp_path}",
             f"-isystem{source}/lib/eal/arm/include", *own,
             "-isystem/usr/aarch64-linux-gnu/include", "-include", "rte_config.h", *flags, path],
            cwd=BUILD, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run.sources = [path for path in commands if "avx2" not in path.name]
    return run


def test_barriers_are_those_of_libmlx5(cross):
    cq, bursts = (cross(DRIVER / name, "-O1", "-S", "-o", "-") for name in WITH_BARRIERS)
    for text in cq, bursts:
        order = " ".join(re.findall(r"^\s*(?:dmb|dsb)\s+(\w+)", text, re.M))
        assert "oshst st st" in order, "a record, then a doorbell between two flushes"
    assert re.search(r"dmb\s+oshld", bursts) and re.search(r"dmb\s+oshst", bursts)


@pytest.mark.parametrize("folders", [["drivers"],
                                     pytest.param(["examples", "app/ipoib-doctor"],
                                                  marks=pytest.mark.full)])
def test_sources_compile(cross, tmp_path, folders):
    sources = [path for path in cross.sources
               if any(path.is_relative_to(ROOT / folder) for folder in folders)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: cross(sources[n], "-c", "-o", tmp_path / f"{n}.o"),
                      range(len(sources))))
    assert len(list(tmp_path.glob("*.o"))) == len(sources) > 0

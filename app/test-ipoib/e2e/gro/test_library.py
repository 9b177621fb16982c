# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite gro: the library's C suites, its fuzzer, and what it exports."""

import json
import platform
import re
import subprocess
from pathlib import Path

import pytest

from harness import callgrind, cost, fuzz
from harness.paths import BUILD, ROOT
from harness.unit import EAL, run_unit

LIBRARY = ROOT / "lib/ipoib_gro"
TESTS = ROOT / "app/test-ipoib/unit/gro"


@pytest.mark.parametrize("suite", ["cksum", "gro_rules", "gro_context", "gro_property"])
def test_unit_suite(suite):
    run_unit(f"ipoib_{suite}_autotest")


@pytest.mark.full
def test_many_more_scenarios():
    run_unit("ipoib_gro_property_autotest", env={"IPOIB_GRO_SEEDS": "50000"})


@pytest.fixture(scope="module", name="fuzzer")
def build_fuzzer():
    sources = [*LIBRARY.glob("*.c"), ROOT / "app/test-ipoib/fuzz/fuzz_gro.c",
               *(TESTS / name for name in ["scenario.c", "segment.c", "trial.c"])]
    flags = [f"-I{LIBRARY}", f"-I{TESTS}", "-DALLOW_EXPERIMENTAL_API"]
    if platform.machine() == "x86_64":
        flags.append("-mavx2")
    else:
        sources = [path for path in sources if "avx2" not in path.name]
    return fuzz.build("gro", sources, flags)


def seeds():
    """Uneventful traffic on each link and path, from which the fuzzer finds the events."""
    return [bytes([path, hold, 0, 0, link] + [0] * 200)
            for path in (0, 2, 3, 4, 5, 6) for hold in (0, 1) for link in range(4)]


def test_fuzzer_finds_nothing(fuzzer):
    assert fuzz.run(fuzzer, runs=10000, seeds=seeds(), max_len=1024) == 10000


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_fuzzer_finds_nothing_in_ten_minutes(fuzzer):
    runs = fuzz.run(fuzzer, seconds=600, seeds=seeds(), max_len=1024)
    print(f"{runs} inputs")
    assert runs > 10000


# The most instructions per packet, by EAL's SIMD limit, for runs of 4 segments.
LIMITS = {
    256: {"ether": 114, "ether6": 118, "native": 114, "native6": 120, "ud": 125, "ud_local": 120,
          "burst": 116, "verify": 500, "messages": 300, "acks": 310, "udp": 220},
    128: {"ether": 127, "native": 130, "ud": 141, "verify": 920},
}


@pytest.mark.parametrize("flows", [8, *(pytest.param(n, marks=pytest.mark.full)
                                        for n in (1, 32, 1024))])
@pytest.mark.parametrize("simd_bits", LIMITS, ids=["avx2", "portable"])
def test_instructions_per_packet(flows, simd_bits):
    if json.loads(cost.RECORDED.read_text())["compiler"] != cost.compiler() or \
            "vector" not in cost.paths():
        pytest.skip("the limits are for the recorded compiler, on a CPU with AVX2")
    # One call merges nothing if every packet of its burst has another flow.
    left = {name: limit for name, limit in LIMITS[simd_bits].items()
            if name != "burst" or flows <= 8}
    # A random hash key that makes flows share a bucket costs a little more, so a miss is retried.
    for _ in range(5):
        counts = callgrind.profile(
            [BUILD / "app/test-ipoib/bench/ipoib-gro-bench", *EAL,
             f"--force-max-simd-bitwidth={simd_bits}", "--", "gro", "2", str(flows), *left],
            ["rte_ipoib_gro_push", "rte_ipoib_gro_burst", "rte_ipoib_gro_flush"]).parts
        costs = {name: counts[name] / max(4 * flows, 32) for name in left}
        left = {name: limit for name, limit in left.items() if not 0 < costs[name] <= limit}
        if not left:
            break
    assert not left, costs


def test_library_exports_what_its_headers_declare_and_needs_only_dpdk():
    shared = BUILD / "librte_ipoib_gro.so"
    declared = {name for header in LIBRARY.glob("rte_*.h")
                for name in re.findall(r"^\w.* \*?(rte_ipoib_\w+)\(", header.read_text(), re.M)}
    symbols = subprocess.check_output(["nm", "-D", shared], text=True)
    assert set(re.findall(r" T (\w+)", symbols)) == declared
    assert "@INTERNAL" not in symbols
    needed = re.findall(r"NEEDED\s+(\S+?)\.so",
                        subprocess.check_output(["objdump", "-p", shared], text=True))
    assert "librte_eal" in needed
    assert not [name for name in needed if re.search("ipoib|verbs|mlx|umad|rdma", name)]


def test_library_compiles_for_arm64(tmp_path):
    """With the installed DPDK's portable headers, and the Arm ones of its source tree."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    source = next(Path(option["value"]) for option in options if option["name"] == "dpdk_src")
    includes = subprocess.check_output(["pkg-config", "--cflags-only-I", "libdpdk"], text=True)
    folders = [Path(flag[2:]) for flag in includes.split()]
    config = next(path for folder in folders for path in folder.glob("rte_build_config.h"))
    (tmp_path / "rte_build_config.h").write_text(
        re.sub(r"#define RTE_(ARCH_X86|TOOLCHAIN_GCC|CACHE_LINE_SIZE|USE_LIBBSD).*", "",
               config.read_text())
        + "".join(f"#define RTE_{name}\n" for name in
                  ["ARCH_ARM64 1", "FORCE_INTRINSICS 1", "CACHE_LINE_SIZE 128"]))
    (tmp_path / "rte_config.h").write_text(config.with_name("rte_config.h").read_text())
    search = [tmp_path, source / "lib/eal/arm/include", "/usr/aarch64-linux-gnu/include",
              *folders]
    subprocess.run(["clang", "--target=aarch64-linux-gnu", "-std=gnu11", "-D_GNU_SOURCE", "-Wall",
                    "-Wextra", "-Werror", "-DALLOW_EXPERIMENTAL_API", "-include", "rte_config.h",
                    "-c", *(f"-isystem{folder}" for folder in search),
                    *(path for path in LIBRARY.glob("*.c") if "avx2" not in path.name)],
                   cwd=tmp_path, check=True)
    assert (tmp_path / "gro_fast_portable.o").exists()

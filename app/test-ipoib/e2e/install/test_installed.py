# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What "meson install" gives, used from outside the checkout."""

import re

import pytest

from harness.checkout import run
from harness.manual import Reader, commands
from harness.paths import ROOT
from harness.unit import EAL

HEADERS = {"rte_net_ipoib": ["rte_pmd_ipoib.h"],
           "rte_ipoib_gro": ["rte_ipoib_cksum.h", "rte_ipoib_gro.h"]}


def find(system, name):
    [path] = system.stage.rglob(name)
    return path


@pytest.mark.parametrize("library", HEADERS)
def test_a_library_exports_what_its_headers_declare_with_a_version(installed, library):
    shared = find(installed, f"lib{library}.so.*")
    assert re.search(rf"SONAME +{shared.name}\n", run("objdump", "-p", shared))
    code = "".join(find(installed, header).read_text() for header in HEADERS[library])
    declared = re.findall(r"^(?!static)\w[\w ]*[ *](rte_\w+)\(", code, re.M)
    exported = re.findall(r" [^A] (\S+)$", run("nm", "-D", "--defined-only", shared), re.M)
    version = shared.name.partition(".so.")[2]
    assert all(re.fullmatch(rf"\w+@@IPOIB\w*_{version}", name) for name in exported), exported
    assert sorted(name.partition("@")[0] for name in exported) == sorted(declared) != []


def test_the_packages_and_the_changelog_have_the_libraries_version(installed):
    version = installed.run("pkg-config", "--modversion", "librte_net_ipoib").strip()
    abi = version.rpartition(".")[0]
    assert (ROOT / "debian/changelog").read_text().startswith(f"net-ipoib ({version}) ")
    assert re.findall(r"Version (.*)", (ROOT / "doc/changelog.rst").read_text())[0] == abi
    names = " ".join([(ROOT / "debian/control").read_text(), (ROOT / "doc/install.rst").read_text(),
                      *(path.name for path in (ROOT / "debian").iterdir())])
    assert set(re.findall(r"librte-[a-z-]+(\d+\.\d+)", names)) == {abi}


@pytest.mark.parametrize("library", HEADERS)
def test_an_archive_claims_no_name_that_an_application_might_use(installed, library):
    names = re.findall(r" [A-Z] (\S+)$",
                       run("nm", "-g", "--defined-only", find(installed, f"lib{library}.a")), re.M)
    assert names and [name for name in names if "ipoib" not in name] == []


@pytest.mark.parametrize("compiler", ["cc -xc -std=gnu11", "c++ -xc++ -std=c++11"])
@pytest.mark.parametrize("library, header", [(library, header) for library in HEADERS
                                             for header in HEADERS[library]])
def test_a_header_compiles_alone(installed, compiler, library, header):
    installed.run("sh", "-c", f"echo '#include <{header}>' | {compiler} -fsyntax-only -Wall "
                  f"-Wextra -Werror $(pkg-config --cflags lib{library}) -")


def test_cxx_calls_the_functions_by_their_c_names(installed):
    (installed.work / "names.cc").write_text("""
        #include <rte_ipoib_cksum.h>
        #include <rte_ipoib_gro.h>
        #include <rte_pmd_ipoib.h>
        int main() {
            rte_pmd_ipoib_info info;
            rte_ipoib_gro_free(nullptr);
            return rte_ipoib_cksum("\\1\\1\\2\\2", 4) != 0x303 || !rte_pmd_ipoib_info_get(0, &info);
        }""")
    installed.run("sh", "-ec", """
        c++ names.cc $(pkg-config --cflags --libs librte_net_ipoib)
        LD_LIBRARY_PATH=$(pkg-config --variable=libdir librte_net_ipoib) ./a.out""")


def test_a_program_linked_with_the_shared_libraries_pings_plain_testpmd(installed):
    needed = " ".join(installed.build_app(static=False))
    assert "librte_net_ipoib.so." in needed and "librte_ipoib_gro.so." in needed
    installed.ping_testpmd()


def test_a_program_linked_with_the_archives_pings_plain_testpmd(installed):
    assert [name for name in installed.build_app(static=True) if "librte" in name] == []
    installed.ping_testpmd()


def test_every_program_finds_its_libraries(installed):
    programs = [path.name for path in find(installed, "bin").iterdir()]
    assert {"dpdk-ipoib-gro-pcap", "dpdk-l3fwd-ipoib", "dpdk-test-ipoib", "iblab"} <= {*programs}
    for program in programs:
        assert "not found" not in installed.run("sh", "-c", f"ldd $(command -v {program})")


def test_the_router_runs(installed):
    assert installed.run("dpdk-l3fwd-ipoib", "--check",
                         "--addr=0,192.0.2.1/24") == "R192.0.2.0/24 0\n"


def test_the_test_runner_bears_the_plugin_beside_its_own_driver(installed):
    assert "Test OK" in installed.run("DPDK_TEST=ipoib_cksum_autotest", "dpdk-test-ipoib", *EAL)


def test_the_lab_says_where_it_expects_the_kernel_of_its_linux_hosts(installed):
    assert "set IBLAB_LINUX" in installed.run("IBLAB_LINUX=.", "iblab", "linux", "up", "l1",
                                              fails=True)


@pytest.mark.full
def test_the_lab_boots_linux_hosts(installed, tmp_path):
    kernel = tmp_path / "linux"
    [copy] = commands("lab_linux", "cp -rH")
    with Reader(tmp_path) as reader:
        reader.shell(copy.replace("/var/lib/iblab/linux", str(kernel)))
        reader.shell(*(line.removeprefix("build/") for line in commands("lab_linux", "linux up")),
                     prefix=[*installed.prefix, f"IBLAB_LINUX={kernel}"])

# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""devtools/graft.sh, on the source of the installed DPDK.

IPOIB_OTHER_DPDK names the tree of another release, for the tests that build nothing.
"""

import configparser
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness.checkout import build_option, run
from harness.manual import shown
from harness.paths import CAPTURES, ROOT
from harness.unit import EAL

GRAFT = ROOT / "devtools/graft.sh"
EDITED = ["app/test/meson.build", "doc/api/doxy-api-index.md", "doc/api/doxy-api.conf.in",
          "doc/guides/index.rst", "drivers/net/meson.build", "examples/meson.build",
          "lib/meson.build"]
FEATURES = "doc/guides/nics/features"
WAIVED = {
    # DPDK gave this rule up in 23.11, with C89.
    "Declaring a variable inside for()",
    # DPDK's coding style allows it for measured reasons, and suite perf measures them.
    "Adding __rte_always_inline; prefer plain inline",
}
# What DPDK has forbidden since 22.11, for a machine that has only that release's checks.
LATER = [
    ("", r"\b__(atomic_|ATOMIC_|builtin_|attribute__|alignof__|typeof__)\w*|#pragma|_Pragma"),
    ("", r"\bpthread_(create|join|detach|set_?name_np|setaffinity_np)\("),
    ("", r"(?<!struct )(?<!union )\b__rte_(cache_|cache_min_)?aligned\b"),
    (("lib", "drivers"), r"\b(RTE_LOG|perror|printf|rte_thread_(set_name|create_control))\("),
    (("lib", "drivers"), r"\bfprintf\(std(out|err)"),
    ("drivers", r"\b(rte_log|RTE_LOG_DP)\("),
]


def contents(tree):
    return {str(path.relative_to(tree)): path.read_bytes() for path in tree.rglob("*")
            if path.is_file()}


@pytest.fixture
def outline(tmp_path):
    """Only those files of DPDK that the script reads, and DPDK's checks."""
    source = Path(os.environ.get("IPOIB_OTHER_DPDK") or build_option("dpdk_src"))
    for name in ["VERSION", "ABI_VERSION", f"{FEATURES}/default.ini", *EDITED]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, tmp_path / name)
    for name in "buildtools", "devtools":
        shutil.copytree(source / name, tmp_path / name)
    return tmp_path


def graft_as_patch(tree):
    run("sh", "-ec", f"git init -q; git add .; {GRAFT} .; git add -N .", cwd=tree)
    return run("git", "diff", "--no-color", "--src-prefix=a/", "--dst-prefix=b/", cwd=tree)


def test_dpdk_s_own_checks_pass(outline, tmp_path_factory):
    patch, tools = tmp_path_factory.mktemp("patch") / "graft.patch", tmp_path_factory.mktemp("bin")
    patch.write_text("Subject: graft\n\n" + graft_as_patch(outline))
    # With mawk, the expressions that have a word boundary never match.
    (tools / "awk").symlink_to(shutil.which("gawk"))
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "LC_ALL": "C",
           "DPDK_CHECKPATCH_PATH": shutil.which("true")}
    said = run("sh", "-c", f"devtools/checkpatches.sh {patch} || true", cwd=outline, env=env)
    assert "/1 valid patch" in said
    assert {line for line in said.splitlines() if line and not re.match(
        r"### |Warning in |INFO: |./1 valid|awk: .*warning", line)} <= WAIVED, said

    run("git", "add", ".", cwd=outline)
    for check in "check-doc-vs-code.sh", "check-symbol-maps.sh":
        if (outline / "devtools" / check).exists():
            run(f"devtools/{check}", cwd=outline, env=env)

    known, ours = configparser.ConfigParser(), configparser.ConfigParser()
    for table, name in (known, "default"), (ours, "ipoib"):
        table.optionxform = str
        assert table.read(outline / FEATURES / f"{name}.ini")
    for section in ours.sections():
        assert list(ours[section]) == [name for name in known[section] if name in ours[section]]


def test_no_token_that_later_releases_forbid(outline):
    (outline / "VERSION").write_text("26.03.0\n")
    (outline / "app/test/meson.build").write_text("# add the optional dependencies\n")
    found = []
    for name, text in re.findall(r"(?ms)^\+\+\+ b/(\S+\.[ch])\n(.*?)(?=^diff |\Z)",
                                 graft_as_patch(outline)):
        code = re.sub(r"(?s)/\*.*?\*/", "", text)
        found += [f"{name}: {token[0]}" for folders, pattern in LATER if name.startswith(folders)
                  for token in re.finditer(pattern, code)]
    assert found == []


def test_it_edits_only_the_lists_and_may_be_repeated(outline):
    before = contents(outline)
    run(GRAFT, outline)
    after = contents(outline)
    assert sorted(name for name in before if before[name] != after[name]) == EDITED
    (outline / "drivers/net/ipoib/ipoib_removed_since.c").touch()
    run(GRAFT, outline)
    assert contents(outline) == after


@pytest.mark.parametrize("name, text, complaint", [
    ("VERSION", "21.11.0\n", "use 22.11 or later"),
    ("doc/guides/index.rst", "", "this DPDK is not supported"),
])
def test_a_tree_that_does_not_fit_is_left_alone(outline, name, text, complaint):
    (outline / name).write_text(text)
    before = contents(outline)
    assert complaint in run(GRAFT, outline, fails=True)
    assert contents(outline) == before


def test_another_folder_is_refused(tmp_path):
    assert "not a DPDK source tree" in run(GRAFT, tmp_path, fails=True)


@pytest.mark.full
@pytest.mark.timeout(7200)
def test_the_parts_build_natively_and_pass_in_dpdk_test(tmp_path, make_bed):
    tree = shutil.copytree(build_option("dpdk_src"), tmp_path / "dpdk", symlinks=True)
    run("sh", "-ec", shown("install", "graft.sh"), cwd=ROOT, env={"DPDK_SRC": tree})
    run("meson", "setup", "build", "-Dbuildtype=plain", "-Dplatform=generic",
        "-Denable_drivers=net/ipoib", "-Denable_apps=test-pmd,test",
        "-Ddisable_libs=bitratestats,cfgfile,flow_classify,gpudev,jobstats,latencystats,metrics,"
        "node,pdump,pipeline,port,power,table,vhost",
        "-Dexamples=ipoib-gro-pcap,l3fwd-ipoib", cwd=tree)
    run("ninja", "-C", tree / "build")
    drivers = json.loads(run(tree / "usertools/dpdk-pmdinfo.py",
                             tree / "build/drivers/librte_net_ipoib.so"))
    assert [driver["name"] for driver in drivers].count("net_ipoib") == 1

    [runner] = [path for path in tree.glob("build/app/**/dpdk-test") if not path.is_symlink()]
    suites = re.findall(r"^REGISTER_\w+\((\w+)", "".join(
        path.read_text() for path in tree.glob("app/test/ipoib/*/*.c")), re.M)
    listed = run("meson", "test", "-C", tree / "build", "--list", "--suite", "fast-tests")
    assert suites and all(suite in listed for suite in suites)
    for suite in suites:
        assert "Test OK" in run(runner, *EAL, env={
            "DPDK_TEST": suite, "IPOIB_WIRE_CAPTURES": CAPTURES / "*.ipoib.pcap"})

    lab = make_bed(hosts=2).lab
    assert re.search(r"Port 0: (..:){5}", run(
        *lab.prefix("h1"), tree / "build/app/dpdk-testpmd", *EAL, "--lcores=0@0,1@0",
        "--vdev=net_ipoib", "--", "--total-num-mbufs=4096", "--no-mlockall"))
    run(tree / "build/examples/dpdk-l3fwd-ipoib", "--check", "--addr=0,192.0.2.1/24")

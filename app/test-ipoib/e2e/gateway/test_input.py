# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Rule files and command lines, good and bad."""

import subprocess

import pytest

from harness import eal
from harness.manual import shown
from harness.router import PROGRAM

ADDRESSES = ["--addr=0,192.0.2.1/24", "--addr=1,198.51.100.1/24", "--addr=2,2001:db8::1/64"]
RULES = "R0.0.0.0/0 1 198.51.100.254\nR10.0.0.0/8 0\n"
ROUTES = RULES + "R192.0.2.0/24 0\nR198.51.100.0/24 1\nR2001:db8::/64 2\n"


def run(*words):
    return subprocess.run([PROGRAM, *words], capture_output=True, text=True, errors="replace",
                          timeout=60)


@pytest.fixture
def check(tmp_path):
    def check_file(content, version=4, kind="rule"):
        path = tmp_path / "rules"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("--check", *ADDRESSES, f"--{kind}_ipv{version}", path)
    return check_file


SAVED = {
    "plain": RULES,
    "crlf": RULES.replace("\n", "\r\n"),
    "cr": RULES.replace("\n", "\r"),
    "bom": "\ufeff" + RULES,
    "utf-16-le": ("\ufeff# \u00e9\r\n" + RULES).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + RULES).encode("utf-16-be"),
    "utf-16 with half a pair": ("\ufeff# \ud83d\n" + RULES).encode("utf-16-le", "surrogatepass"),
    "utf-16 with a byte added": RULES.encode("utf-16") + b"\n",
    "latin-1": ("# caf\u00e9\n" + RULES).encode("latin-1"),
    "tabs": RULES.replace(" ", "\t\t"),
    "no-break spaces": RULES.replace(" ", "\u00a0"),
    "indented": RULES.replace("R", "  R "),
    "comments": "# R1.0.0.0/8 0\n" + RULES.replace("\n", " # " + "long " * 2000 + "\n"),
    "blank lines": RULES.replace("\n", "\n\n \t\n"),
    "no final newline": RULES.rstrip(),
    "repeated": RULES * 2 + "R192.0.2.0/24 0\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_loads_the_same_however_it_was_saved(check, form):
    done = check(SAVED[form])
    assert (done.returncode, done.stdout, done.stderr) == (0, ROUTES, "")


def test_the_spelling_of_l3fwd_and_a_link_local_next_hop_load(check):
    done = check("R2001:0200:0000:0001:0000:0000:0000:0000/64 1\nR::/0 0 fe80::1\n", 6)
    assert "R::/0 0 fe80::1\nR2001:200:0:1::/64 1\n" in done.stdout


@pytest.mark.parametrize("line, cause", [
    ("11.0.0.0/8 0", "starts neither a route (R) nor a comment (#)"),
    ("R", "is not an IP address"),
    ("R11.0.0.256/32 0", "'11.0.0.256/32' is not an IP address"),
    ("R011.0.0.0/8 0", "is not an IP address"),
    ("R11.0.0.0 0", "lacks a prefix length"),
    ("R11.0.0.0/33 0", "needs a prefix length from 0 to 32"),
    ("R11.0.0.0/4294967304 0", "needs a prefix length from 0 to 32"),
    ("R11.1.2.3/8 0", "the network is 11.0.0.0/8"),
    ("R2400::/16 0", "belongs in the file of --rule_ipv6"),
    ("R239.0.0.0/8 0", "within 224.0.0.0/3, which is never routed"),
    ("R11.0.0.0/8", "the port is missing"),
    ("R11.0.0.0/8 -1", "'-1' is not a port number"),
    ("R11.0.0.0/8 40", "port 40 is not in use"),
    ("R11.0.0.0/8 2", "port 2 has no IPv4 address"),
    ("R11.0.0.0/8 0 fe80::1", "is not the IPv4 address of a host"),
    ("R11.0.0.0/8 0 198.51.100.2", "is in no subnet of port 0"),
    ("R11.0.0.0/8 0 192.0.2.1", "is the router's own address"),
    ("R11.0.0.0/8 0 192.0.2.255", "is a broadcast address"),
    ("R11.0.0.0/8 0 192.0.2.2 5", "unexpected '5'"),
    ("R11.0.0.0/8 0\0", "a zero byte"),
    ("R10.0.0.0/8 1", "has another route on line 2"),
    ("R192.0.2.0/24 1", "is the subnet of port 0"),
])
def test_a_wrong_line_is_named_with_its_cause(check, line, cause):
    done = check(f"{RULES}\n{line}\nR12.0.0.0/8 0\n".replace("\n", "\r\n"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "/rules:4: " in done.stderr and cause in done.stderr


def test_an_empty_file_is_taken_for_a_failed_save(check):
    assert "rules: is empty" in check("").stderr
    assert check("# no routes").returncode == 0


def test_one_route_beyond_the_limit_is_refused(check):
    done = check("".join(f"R{11 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24 0\n"
                         for n in range(131_073)))
    assert done.returncode == 1 and "rules:131073: more than 131072 routes" in done.stderr


ACCESS = ("@1.2.3.0/24 192.168.0.36/32 0 : 65535 22 : 23 6/0xfe\n"
          "R0.0.0.0/0 0.0.0.0/0 0 : 65535 0 : 65535 0/0\n")


@pytest.mark.parametrize("content", [
    ACCESS, ACCESS.replace(" : ", ":").replace("\n", " # why\r\n").encode("utf-16"),
    ACCESS.replace(" 0/0\n", "\t0x0/0x0\t1").replace("@", " @ ").replace("22", "0x16")],
    ids=["plain", "from windows", "as for l3fwd"])
def test_access_rules_load_however_they_are_spelt(check, content):
    done = check(content, kind="access")
    assert done.returncode == 0 and done.stdout.endswith("/64 2\n" + ACCESS)


@pytest.mark.parametrize("line, cause", [
    ("1.0.0.0/8 2.0.0.0/8 0:9 0:9 6/255", "starts neither a rule (@ or R) nor a comment"),
    ("@", "is not an IP address"),
    ("@1.0.0.1/8 2.0.0.0/8 0:9 0:9 6/255", "the network is 1.0.0.0/8"),
    ("@1.0.0.0/8 ::/0 0:9 0:9 6/255", "belongs in the file of --access_ipv6"),
    ("R1.0.0.0/8 1", "'1' is not an IP address"),
    ("@1.0.0.0/8 2.0.0.0/8", "a port is missing"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 22 6/255", "':' is missing after port 22"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 9:0 6/255", "run backwards"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 0:65536 6/255", "'65536' is not a port"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 022:022 6/255", "as octal"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 0:9 tcp", "'tcp' is not a protocol"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 0:9 6", "'/' is missing after protocol 6"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 0:9 1/255", "protocol 1 has no ports"),
    ("@1.0.0.0/8 2.0.0.0/8 0:9 0:9 6/255 1", "unexpected '1'"),
])
def test_a_wrong_access_rule_is_named_with_its_cause(check, line, cause):
    done = check(f"{ACCESS}{line}\n", kind="access")
    assert (done.returncode, done.stdout) == (1, "")
    assert "/rules:3: " in done.stderr and cause in done.stderr


def test_the_access_rules_of_the_manual_load(check):
    assert check(shown("gateway", "65535"), kind="access").stdout.count(" : 65535 ") >= 4


def test_access_rules_that_would_cut_all_off_by_a_slip_or_exceed_the_limit_are_refused(check):
    assert "would let nothing pass" in check(ACCESS.split("\n")[0], kind="access").stderr
    assert check(ACCESS.replace("R", "@"), kind="access").returncode == 0
    assert "rules:16385: more than 16384" in check(ACCESS * 8193, kind="access").stderr


@pytest.mark.parametrize("words, cause", [
    ("--addr=192.0.2.1/24", "must start with a port"),
    ("--addr=32,10.0.0.1/8", "must start with a port from 0 to 31"),
    ("--addr=3,10.0.0.1", "lacks a prefix length"),
    ("--addr=3,224.0.0.1/8", "not an address that a host can have"),
    ("--addr=3,10.0.0.0/8", "stands for the whole subnet"),
    ("--addr=3,10.0.0.3/30", "stands for the whole subnet"),
    ("--addr=3,2400::/64", "stands for the whole subnet"),
    ("--addr=3,192.0.2.2/24", "ports 0 and 3 are both in 192.0.2.0/24"),
    (" ".join(f"--addr=3,10.{n}.0.1/16" for n in range(17)), "at most 16 addresses"),
    ("--addr", "--addr needs a value"),
    ("--mtu=0,100", "not a number from 1280 to 65520"),
    ("--mtu=5,1500", "port 5 has no address"),
    ("-p 0xf", "port 3 has no address"),
    ("-p 3", "port 2 has an address, but -p leaves it out"),
    ("-p zz", "not a hexadecimal mask"),
    ("--config=(0,0)", "expected (PORT,QUEUE,LCORE)"),
    ("--config=(0,0,0),(1,0,0)", "queue 0 of port 2 must be given once"),
    ("--config=(0,1,0),(1,0,0),(2,0,0)", "queue 0 of port 0 must be given once"),
    ("--rule_ipv4=/", "Is a directory"),
    ("--rule_ipv6=a --rule_ipv6=b", "--rule_ipv6 is given twice"),
    ("--vdev=net_ipoib", "EAL's options go before '--'"),
    ("--addr=1.4095,10.0.0.1/8", "a VLAN from 1 to 4094"),
    ("--vlan=1", "is not a port, a dot and a VLAN"),
    ("--vlan=1.7", "port 1.7 has no address"),
    (" ".join(f"--vlan=1.{n + 1}" for n in range(257)), "at most 256 VLANs"),
    ("--kernel", "use 'ip address', not --addr"),
    ("--kernel --rule_ipv4=a", "use 'ip route', not a rule file"),
    ("--name=0,ib", "--name is for the interfaces that --kernel makes"),
    ("--name=0,../x", "is not 1 to 15 letters"),
    ("--name=0,a --name=1,a", "'a' is given twice"),
    ("--rp-filter=1", "neither strict nor loose"),
    ("--metrics=localhost:80", "is not like 9100"),
    ("stray", "unexpected word 'stray'"),
])
def test_a_wrong_option_is_explained(words, cause):
    done = run("--check", *ADDRESSES, *words.split())
    assert done.returncode in (1, 2) and cause in done.stderr


@pytest.mark.parametrize("words, memory, cause", [
    ("--addr=1,10.1.0.1/16", 256, "there is no port 1: EAL found 1"),
    ("--config=(0,0,5)", 256, "lcore 5 is not enabled"),
    ("", 64, "give EAL more"),
])
def test_a_start_that_cannot_work_is_explained(words, memory, cause):
    done = run(*eal.options(1, memory), *eal.ALONE, "--vdev=net_null0", "--",
               "--addr=0,10.0.0.1/16", *words.split())
    assert done.returncode == 1 and cause in done.stderr


def test_either_address_of_a_point_to_point_link_is_taken():
    assert run("--check", "--addr=0,10.0.0.0/31", "--addr=1,10.0.0.3/31", "--addr=1,2400::/127",
               "--addr=1,10.0.0.4/32").returncode == 0


def test_routes_that_cannot_be_printed_are_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([PROGRAM, "--check", *ADDRESSES], stdout=full, stderr=subprocess.PIPE,
                              text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_help_needs_no_eal():
    done = run("--help")
    assert done.returncode == 0 and "--rule_ipv4" in done.stdout
    assert "no port has an address" in run().stderr

# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Says what to install on a system other than Debian 12, where setup.sh installs nothing.
# Sourced by setup.sh.

# list_missing: reads lines of "KIND NAME DESCRIPTION" and prints those that this system lacks.
list_missing() {
	local kind name description

	while read -r kind name description; do
		case $kind in
		program) command -v "$name" ;;
		library) pkg-config --exists "$name" ;;
		module) python3 -c "import $name" ;;
		esac >/dev/null 2>&1 </dev/null || echo "  $name: $description"
	done
}

missing_for_build() {
	list_missing <<-END
		program cc GCC or Clang
		program meson Meson 1.0 or later
		program ninja Ninja
		program pkg-config pkg-config or pkgconf
		library libdpdk DPDK 22.11 or later, with its development files
		library libibverbs the development files of rdma-core
		library libmlx5 the development files of rdma-core
		library libibumad the development files of rdma-core
		library librdmacm the development files of rdma-core
		library numa the development files of libnuma
		library libpcap the development files of libpcap
		library libmnl the development files of libmnl
		library libsystemd the development files of libsystemd
		library zlib the development files of zlib
	END
}

missing_for_tests() {
	list_missing <<-END
		program opensm OpenSM, with its service disabled, or unpacked and named by IBLAB_OPENSM
		program dpdk-testpmd the applications of DPDK
		program ip iproute2
		program ping iputils
		program iperf3 iperf3
		program tshark Wireshark's command-line tools
		program valgrind Valgrind, with its headers
		module pytest pytest
		module pytest_timeout pytest-timeout
		module xdist pytest-xdist
	END
}

# Stops unless the project can be built.
check_other_system() {
	local to_build to_test

	to_build=$(missing_for_build)
	to_test=$(missing_for_tests)
	note "packages are installed automatically on Debian 12 only"
	[[ -z $to_test ]] || note "to run the demo and the tests, install:"$'\n'"$to_test"
	note "devtools/packages lists what single suites add; Linux hosts need Debian 12"
	[[ -z $to_build ]] || die "to build, install:"$'\n'"$to_build"
}

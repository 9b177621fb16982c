# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Says what to install on a system without apt, where nothing is installed. Sourced by provide.sh.

# Prints lines of "PART KIND NAME DESCRIPTION". A program's path is where the RHEL family has it.
requirements() {
	cat <<-END
		build program /usr/bin/cc GCC or Clang
		build program /usr/bin/meson Meson 1.0 or later
		build program /usr/bin/ninja Ninja
		build program /usr/bin/pkg-config pkg-config or pkgconf
		build library libdpdk DPDK 22.11 or later, with its development files
		build library libibverbs the development files of rdma-core
		build library libmlx5 the development files of rdma-core
		build library libibumad the development files of rdma-core
		build library librdmacm the development files of rdma-core
		build library numa the development files of libnuma
		build library libpcap the development files of libpcap
		build library libmnl the development files of libmnl
		build library libsystemd the development files of libsystemd
		build library zlib the development files of zlib
		demo program /usr/sbin/opensm OpenSM, with its service disabled, or named by IBLAB_OPENSM
		demo program /usr/bin/dpdk-testpmd the applications of DPDK
		demo program /usr/sbin/ip iproute2
		demo program /usr/bin/ping iputils
		demo program /usr/bin/iperf3 iperf3
		test program /usr/bin/tshark Wireshark's command-line tools
		test library valgrind Valgrind, with its headers
		test module pytest pytest
		test module pytest-timeout a plugin of pytest
		test module pytest-xdist a plugin of pytest
	END
}

# is_present KIND NAME
is_present() {
	case $1 in
	program) command -v "${2##*/}" ;;
	library) pkg-config --exists "$2" ;;
	module) python3 -c "import importlib.metadata as m; m.version('$2')" ;;
	esac &>/dev/null </dev/null
}

# check_other_system PART...: stops unless the project can be built.
check_other_system() {
	local part kind name description missing='' provides='' can_build=true

	while read -r part kind name description; do
		if [[ " $* " != *" $part "* ]] || is_present "$kind" "$name"; then
			continue
		fi
		missing+=$'\n'"  ${name##*/}: $description"
		[[ $part != build ]] || can_build=false
		case $kind in
		program) provides+=" $name" ;;
		library) provides+=" 'pkgconfig($name)'" ;;
		module) provides+=" 'python3dist($name)'" ;;
		esac
	done < <(requirements)
	if [[ $missing ]]; then
		note "this system lacks:$missing"
		if system_is rhel || system_is fedora; then
			note "as root, and on RHEL with the repositories CRB and EPEL, run:"
			echo "  dnf install$provides" >&2
		fi
	fi
	if [[ " $* " == *" test "* || " $* " == *" linux "* ]]; then
		note "devtools/packages lists what single suites add; the lab's Linux hosts need apt"
	fi
	$can_build || die "install what is missing, then run this again"
}

# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Provides the parts that a command needs, and builds. Sourced, not run.
#
# A part is a list of packages, packages/PART.txt, or a step that unpacks some, setup.d/PART.sh, or
# both. DPDK_SRC names a source tree of the installed DPDK; by default, apt fetches it.

shopt -s nullglob inherit_errexit
# shellcheck source=devtools/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=devtools/apt.sh
. "$root/devtools/apt.sh"
# shellcheck source=devtools/other_system.sh
. "$root/devtools/other_system.sh"

# The other parts that a part needs. A suite of tests is the part of its name, and needs "test".
declare -A needs=(
	[apps]="linux" [connected]="clang linux" [contract]="linux" [deb]="build" [demo]="build opensm"
	[faults]="clang" [gateway]="clang routing" [gro]="clang" [install]="apps deb tenant"
	[interop]="linux" [lint]="clang" [processes]="apps" [routing]="linux" [rx]="linux" [tenant]="linux"
	[test]="demo" [tx]="linux"
)

all_parts() {
	basename -a "$root"/devtools/{packages/*.txt,setup.d/*.sh} | sed 's/\.[^.]*$//'
}

# with_needs PART...: prints these parts, and all that they need.
with_needs() {
	local part others

	for part; do
		echo "$part"
		read -ra others <<<"${needs[$part]:-}"
		with_needs "${others[@]}"
	done
}

provide_with_apt() {
	local lock part packages=()

	mkdir -p "$deps" "$build"
	exec {lock}>"$deps/lock"
	flock "$lock"
	for part; do
		mapfile -tO "${#packages[@]}" packages < <(grep -s '^[^#]' "$root/devtools/packages/$part.txt")
	done
	install_missing "${packages[@]}"
	if [[ " $* " == *" test "* ]]; then
		dpdk_src=${dpdk_src:-$(unpack_source libdpdk-dev)}
	elif [[ " $* " == *" build "* ]]; then
		# The driver needs only some headers.
		dpdk_src=${dpdk_src:-$(unpack_source libdpdk-dev ABI_VERSION VERSION app/test/test.h \
			drivers/bus/vdev lib/eal/include lib/eal/linux/include lib/ethdev)}
	fi
	for part; do
		# shellcheck source=/dev/null
		[[ ! -f $root/devtools/setup.d/$part.sh ]] || . "$root/devtools/setup.d/$part.sh"
	done
	rm -rf "$deps/apt"
	exec {lock}>&-
}

# provide PART...: also sets dpdk_src. Without apt, it only says what is missing.
provide() {
	local parts

	mapfile -t parts < <(with_needs "$@" | sort -u)
	dpdk_src=
	if [[ ${DPDK_SRC:-} ]]; then
		[[ -f $DPDK_SRC/ABI_VERSION ]] || die "DPDK_SRC=$DPDK_SRC is not a DPDK source tree"
		dpdk_src=$(realpath "$DPDK_SRC")
	fi
	if system_is debian; then
		provide_with_apt "${parts[@]}"
	else
		check_other_system "${parts[@]}"
	fi
}

# configure [MESON-OPTION...]: a new build folder has no tests, unless an option asks for them.
configure() {
	local defaults=(-Dtests=false)

	# Another system's compiler may have warnings that nobody here has seen.
	if grep -qsxE 'VERSION_CODENAME=(bookworm|trixie)' /etc/os-release; then
		defaults+=(-Dwerror=true)
	fi
	if [[ ! -f $build/build.ninja ]]; then
		# Without dpkg-dev, Meson would choose lib64, which Debian does not search.
		if system_is debian && [[ $* != *libdir* ]]; then
			defaults+=(-Dlibdir="lib/$(cc -print-multiarch)")
		fi
		with_progress "configuring $build" \
			meson setup "${defaults[@]}" -Ddpdk_src="$dpdk_src" "$@" "$build" "$root"
	elif (($#)) || ! grep -qF "${dpdk_src:+$dpdk_src/}" "$build/build.ninja"; then
		meson configure -Ddpdk_src="$dpdk_src" "$@" "$build"
	fi
}

# configure_tests [MESON-OPTION...]
configure_tests() {
	grep -qs dpdk-test-ipoib "$build/build.ninja" || set -- -Dtests=true "$@"
	configure "$@"
}

# compile TARGET...
compile() {
	[[ $(ninja -nC "$build" "$@" 2>&1) == *"no work to do"* ]] ||
		with_progress "building in $build" ninja -C "$build" "$@"
}

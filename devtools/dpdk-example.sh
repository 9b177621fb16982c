#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Builds examples of DPDK's source as they are, once, into build/deps/examples/dpdk-NAME.
# Usage: dpdk-example.sh NAME...
# NAME is the folder with the program's Makefile: l3fwd, or mp_server. DPDK_SRC is as in provide.sh.

set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=devtools/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=devtools/apt.sh
. "$root/devtools/apt.sh"

build_example() {
	local to=$deps/examples/dpdk-$1 folder link=-O1

	[[ ! $to -nt $examples ]] || return 0
	rm -rf "$to.part"
	cp -rs "$examples" "$to.part"
	folder=$(find "$to.part" -path "*/$1/Makefile" -exec grep -l '^APP = ' {} + || true)
	if [[ ! -f $folder ]]; then
		rm -r "$to.part"
		die "$examples has no program in a folder named $1"
	fi
	folder=${folder%/*}
	note "building DPDK's $1"
	case $1 in
	ethtool-app)
		# Its library goes inside it, so that every example is one file.
		make -sC "$folder/../lib" static
		link+=" -L../lib/build -l:librte_ethtool.a -lrte_net_ixgbe"
		;;
	flow_classify)
		# Debian does not build this library.
		cp "$examples"/../lib/flow_classify/*.[ch] "$folder"
		link+=" -I. rte_flow_classify.c rte_flow_classify_parse.c"
		link+=" -DRTE_LOG_DEFAULT_LOGTYPE=lib.flow_classify"
		;;
	esac
	# LDFLAGS follows the Makefiles' -O3, which takes three times as long.
	LDFLAGS="-w $link" make -sC "$folder" shared
	mv "$folder"/build/*-shared "$to"
	rm -r "$to.part"
}

(($#)) || die "name an example, such as l3fwd"
mkdir -p "$deps/examples"
examples=$(realpath "${DPDK_SRC:-$(unpack_source libdpdk-dev)}/examples")
for name; do
	[[ $name =~ ^[[:alnum:]_-]+$ ]] || die "'$name' is not the name of a folder"
	{
		flock 3
		build_example "$name"
	} 3>"$deps/examples/.$name.lock"
done

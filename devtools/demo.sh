#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Builds what a demo needs, then shows real traffic crossing a simulated subnet. Fails if the
# traffic does.
#
#   demo.sh [NAME]

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

cd "$root/devtools/demo.d"
all=([a-z]*.py)
name=${1:-testpmd}
[[ -f $name.py ]] || die "no demo '$name': choose from ${all[*]%.py}"

parts=(demo) targets=(all) options=()
case $name in
testpmd)
	targets=(iblab devtools/iblab/libiblab.so librte_net_ipoib.so librte_ipoib_gro.so)
	# A first look needs no fast code, and compiles in a quarter of the time without it.
	if [[ ! -f $build/build.ninja ]]; then
		build+=/demo
		IPOIB_BUILD=$build
		[[ -f $build/build.ninja ]] ||
			options=(-Doptimization=g -Ddebug=false -Dwerror=false)
	fi
	;;
gateway | failover) parts+=(routing) ;;
*) parts+=(linux) ;;
esac
provide "${parts[@]}"
configure "${options[@]}"
compile "${targets[@]}"
PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$root/app/test-ipoib/e2e exec python3 "$name.py"

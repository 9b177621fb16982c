#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Sets up, then prints the named benchmarks, or every published figure.
#
#   bench.sh [NAME...]

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

cd "$root/app/test-ipoib/bench"
all=([a-z]*.py)
all=("${all[@]%.py}")
(($#)) || set -- "${all[@]}"
for name; do
	[[ -f $name.py ]] || die "no benchmark '$name': choose from ${all[*]}"
done

parts=(test)
[[ " $* " != *" kernel "* ]] || parts+=(linux)
provide "${parts[@]}"
configure_tests
compile all
for name; do
	echo "== $name"
	PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$root/app/test-ipoib/e2e python3 "$name.py"
done

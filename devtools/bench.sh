#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Sets up, then prints the named benchmarks, or every published figure.
#
#   bench.sh [NAME...]

set -euo pipefail
shopt -s nullglob
# shellcheck source=devtools/common.sh
. "$(dirname "$0")/common.sh"

cd "$root/app/test-ipoib/bench"
all=([a-z]*.py)
all=("${all[@]%.py}")
(($#)) || set -- "${all[@]}"
for name; do
	[[ -f $name.py ]] || die "no benchmark '$name': choose from ${all[*]}"
done

"$root/devtools/setup.sh"
for name; do
	echo "== $name"
	PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$root/app/test-ipoib/e2e python3 "$name.py"
done

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Provides and builds what the named suites need, then runs them. The default is all of them.
#
#   test.sh [--full] [SUITE...] [-- PYTEST-OPTION...]
#
# A suite is a folder of app/test-ipoib/e2e. --full adds the long runs and the rest of each
# test's matrix.

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

cd "$root"
e2e=app/test-ipoib/e2e
options=()
parts=()
selection="not full"
while (($#)); do
	case $1 in
	--full) selection= ;;
	--)
		options+=("${@:2}")
		break
		;;
	*)
		compgen -G "$e2e/$1/test_*.py" >/dev/null ||
			die "no suite '$1': choose from $(dirname $e2e/*/test_*.py | sed 's,.*/,,' | uniq | xargs)"
		options+=("$e2e/$1")
		parts+=("$1")
		;;
	esac
	shift
done

# Tests mostly wait for one another's processes, so they run in more workers than there are cores.
jobs=${IPOIB_JOBS:-$(($(nproc) > 3 ? 4 : 3))}

((${#parts[@]})) || mapfile -t parts < <(all_parts)
[[ -z ${IPOIB_HOSTS:-} ]] || parts+=(linux)
# The full run boots the newer kernel too.
[[ $selection ]] || IBLAB_KERNEL=6.12 provide test "${parts[@]}"
provide test "${parts[@]}"
configure_tests
compile all
PYTHONDONTWRITEBYTECODE=1 exec python3 -m pytest -q -n "$jobs" --dist loadfile -m "$selection" "${options[@]}"

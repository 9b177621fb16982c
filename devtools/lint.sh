#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Provides the linters, and runs them on a built tree.
#
#   lint.sh [-t TOOL] [FILE...]
#
# TOOL is clang-format, clang-tidy, shellcheck, flake8, mypy or layers; the default is all of them,
# on every file.

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

tools=(clang-format clang-tidy shellcheck flake8 mypy layers)
if [[ ${1:-} == -t ]]; then
	tools=("${2:?-t needs a tool}")
	shift 2
fi
provide lint
cd "$root"
if (($#)); then
	files=("$@")
else
	mapfile -t files < <(find .ci app buildtools devtools doc drivers examples lib -type f)
fi

# matching REGEX: prints the files whose names match.
matching() {
	printf '%s\n' "${files[@]}" | grep -E "$1" || true
}

# Prints the C files that meson compiles.
compiled() {
	matching '\.c$' | grep -Fxf <(sed -n 's,^ *"file": "\.\./\(.*\)".*,\1,p' \
		"$build/compile_commands.json") || true
}

# Prints one compile command for each file, since clang-tidy analyses a file once for each that it
# finds. For the datapath the last is the one with assertions, which leaves no code out.
last_commands() {
	python3 -c 'import json, sys
json.dump([*{unit["file"]: unit for unit in json.load(sys.stdin)}.values()], sys.stdout)' \
		<"$build/compile_commands.json"
}

# Prints the Python files that are not tests.
typed() {
	matching '\.py$' | sed -E '/\/(test_[^/]*|conftest)\.py$/d'
}

run_mypy() {
	MYPYPATH=app/test-ipoib/e2e xargs -r mypy --cache-dir "$build/mypy" --no-error-summary
}

lint() {
	case $1 in
	clang-format) matching '\.[ch]$' | xargs -r clang-format-19 --dry-run --Werror ;;
	clang-tidy)
		mkdir -p "$build/tidy"
		# clang refuses this option of gcc's.
		last_commands | sed 's/ -fno-code-hoisting//g' >"$build/tidy/compile_commands.json"
		compiled | xargs -r -n 4 -P "$(nproc)" clang-tidy -p "$build/tidy" --quiet \
			--extra-arg=-Wno-unknown-warning-option 2>&1 | sed '/ generated\.$/d'
		;;
	shellcheck) matching '\.sh$|^\.ci/run$' | xargs -r shellcheck -x ;;
	flake8) matching '\.py$' | xargs -r flake8 ;;
	mypy)
		# A demo and a benchmark may have one name, which mypy refuses within a run.
		typed | sed '/demo\.d/d' | run_mypy && typed | sed '/demo\.d/!d' | run_mypy
		;;
	layers) devtools/layers.py "$build" "${files[@]}" ;;
	*) die "no linter '$1'" ;;
	esac
}

status=0
for tool in "${tools[@]}"; do
	lint "$tool" || status=1
done
exit $status

# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Paths and helpers that the scripts in this folder share. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${IPOIB_BUILD:-$root/build}
# Packages that must not be installed are unpacked here, beside downloaded sources.
deps=${IPOIB_DEPS:-$build/deps}
export IPOIB_BUILD=$build IPOIB_DEPS=$deps
# The distribution's tools come first: a private Python lacks the distribution's modules.
export PATH=/usr/bin:/usr/sbin:$PATH

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

note() {
	echo "${0##*/}: $*" >&2
}

# system_is NAME: whether this is that distribution, or one derived from it.
system_is() {
	grep -qsE "^ID(_LIKE)?=.*\<$1\>" /etc/os-release
}

# with_progress TITLE COMMAND...: shows the command's latest line, on a terminal in place and
# elsewhere every ten seconds. If it fails, shows its last lines and exits.
with_progress() {
	local log line shown=$SECONDS

	note "$1"
	log=$(mktemp --suffix=.log)
	"${@:2}" 2>&1 </dev/null | tee "$log" | {
		while read -r line; do
			if [[ -t 2 ]]; then
				printf '\r\e[K  %.76s' "${line%$'\r'}"
			elif ((SECONDS - shown >= 10)); then
				echo "  ${line%$'\r'}"
				shown=$SECONDS
			fi
		done
		[[ ! -t 2 ]] || printf '\r\e[K'
	} >&2 || {
		tail -n 40 "$log" >&2
		die "$1 failed: see $log"
	}
	rm "$log"
}

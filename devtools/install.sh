#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Builds and installs the driver, its libraries and its tools, without the lab or the tests.
#
#   install.sh [MESON-OPTION...]

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

provide build
build+=/install
configure -Dlab=false "$@"
compile all

# Only a folder that is not the user's own needs sudo.
install=(meson install -C "$build" --no-rebuild)
if ! said=$("${install[@]}" 2>&1 </dev/null); then
	[[ $said == *[Pp]ermission* ]] || die "$said"
	[[ -x $(command -v sudo) ]] || die "run this as root: ${install[*]}"
	said=$(sudo "${install[@]}" 2>&1) || die "$said"
fi
note "installed the files that $build/meson-logs/install-log.txt lists"

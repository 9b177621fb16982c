#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Builds the Debian packages into build/deb, for the installed DPDK. Needs root only if a package
# that the build uses is missing. DPDK_SRC is as in provide.sh.

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

system_is debian || die "this system is not derived from Debian: use devtools/install.sh"
provide deb

# dpkg-buildpackage writes into the source tree and beside it, so it gets a copy.
out=$build/deb
rm -rf "$out"
mkdir -p "$out/source"
tar -C "$root" -c LICENSE app buildtools debian devtools drivers examples lib meson.build \
	meson_options.txt | tar -C "$out/source" -x
cd "$out/source"
DPDK_SRC=$dpdk_src with_progress "building the packages" dpkg-buildpackage --build=binary --no-sign
cd "$out"
rm -r source
printf '%s\n' "$out"/*.deb

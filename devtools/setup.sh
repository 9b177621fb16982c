#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Provides all that any test needs, and builds everything into build/.
#
#   setup.sh [MESON-OPTION...]

set -euo pipefail
# shellcheck source=devtools/provide.sh
. "$(dirname "$0")/provide.sh"

mapfile -t parts < <(all_parts)
provide "${parts[@]}"
configure_tests "$@"
compile all

# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Where the checkout, the built files and the unpacked packages are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
BUILD = Path(os.environ.get("IPOIB_BUILD", ROOT / "build"))
DEPS = Path(os.environ.get("IPOIB_DEPS", BUILD / "deps"))
CAPTURES = ROOT / "app/test-ipoib/captures"
PUBLIC_CAPTURES = Path(os.environ.get("IPOIB_PUBLIC_CAPTURES", DEPS / "captures"))

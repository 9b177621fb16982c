#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# modprobe with the guest's modules, and none of the machine's settings. The kernel calls it too.
exec /sbin/modprobe --dirname /iblab/kernel --config /iblab/modprobe.conf "$@"

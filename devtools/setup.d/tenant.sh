# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# ibacm, for the lab's Linux hosts. Installing the package would start it on a real fabric.

unpack_packages ibacm ibacm
ln -sfnr "${deps:?}/ibacm" "${build:?}/ibacm"

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The headers that take longer to compile than most of the driver's files do. Only the quick
 * build of -Doptimization=g uses this, because it would hide a missing #include.
 */

#include <ethdev_driver.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/umad.h>
#include <rte_ip.h>
#include <rte_malloc.h>

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* For the fuzzer's build: the sanitizers take long over each copy of the forwarding loop. */

#include <rte_common.h>

#undef __rte_always_inline
#define __rte_always_inline inline

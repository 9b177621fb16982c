/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The reference of the lab, by topic. */

#ifndef IBLAB_HELP_H
#define IBLAB_HELP_H

/* Returns NULL if there is no such topic. */
const char *help_topic(const char *name);

#endif /* IBLAB_HELP_H */

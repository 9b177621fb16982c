/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads the files of rules and puts them in force, all or none. */

#ifndef L3FWD_RELOAD_H
#define L3FWD_RELOAD_H

#include "config/access_rules.h"
#include "config/rules.h"

struct rule_files {
	struct rules routes;
	struct access_list access[2];
};

/* These return 0, or say why not. FILES starts zeroed, and is for rule_files_free() in any case. */

/* Needs no EAL. */
int rule_files_read(struct rule_files *files);
int rule_files_apply(struct rule_files *files);
void rule_files_free(struct rule_files *files);

/* Any thread. Asks the reloading thread to do both. */
void reload_request(void);
int reload_start(void);
/* Returns once no reload can change a table. One that is stuck in reading is left behind. */
void reload_stop(void);

#endif /* L3FWD_RELOAD_H */

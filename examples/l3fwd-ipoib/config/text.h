/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads a file of rules line by line, however it was saved. Needs no EAL. */

#ifndef L3FWD_TEXT_H
#define L3FWD_TEXT_H

#include <stddef.h>

#include "base/addr.h"
#include "base/log.h"

#define BLANKS " \t\f\v"

struct place {
	const char *name;
	bool ipv4;
	uint32_t line;
};

#define refuse(at, format, ...) complain("%s:%u: " format, (at)->name, (at)->line, ##__VA_ARGS__)

/* Gets a line from its first word on, without its comment. It may overwrite it. */
typedef int text_line_fn(void *arg, const struct place *at, char *line);

/* The functions return 0, or a negative errno with the cause printed. */

int text_load(const char *path, bool ipv4, text_line_fn *fn, void *arg);
/* TEXT, which is overwritten, has room for LEN + 1 bytes. */
int text_parse(const char *name, bool ipv4, char *text, size_t len, text_line_fn *fn, void *arg);
/* Reads a prefix of the file's IP version. OPTION is that of the files, without the version. */
int text_parse_network(const struct place *at, const char *word, const char *option,
		       struct prefix *prefix);

#endif /* L3FWD_TEXT_H */

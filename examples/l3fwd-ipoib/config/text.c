/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads files of rules. Main thread at the start, then the reloading thread. */

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <unistd.h>

#include "config/text.h"

#define MAX_FILE_MB 64

/* Byte order marks, even between joined files, and the no-break spaces of pasted text. */
static void
blank_invisibles(char *line)
{
	static const char *const marks[] = {"\xef\xbb\xbf", "\xc2\xa0"};

	for (size_t i = 0; i < RTE_DIM(marks); i++)
		for (char *at = line; (at = strstr(at, marks[i])) != NULL;)
			memset(at, ' ', strlen(marks[i]));
}

static int
parse_lines(struct place *at, char *text, size_t len, text_line_fn *fn, void *arg)
{
	char *end = text + len;

	*end = '\0';
	while (text < end) {
		char *line = text;
		char *stop = line + strcspn(line, "\r\n");

		at->line++;
		if (*stop == '\0' && stop != end)
			return refuse(at, "a zero byte: save the file as plain text, in UTF-8");
		text = stop + (stop[0] == '\r' && stop[1] == '\n' ? 2 : 1);
		*stop = '\0';
		blank_invisibles(line);
		line[strcspn(line, "#")] = '\0';
		line += strspn(line, BLANKS);
		if (*line != '\0' && fn(arg, at, line) < 0)
			return -EINVAL;
	}
	return 0;
}

static int
parse_utf16(struct place *at, char *text, size_t len, text_line_fn *fn, void *arg)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t room = 2 * len;
	char *utf8, *out;
	int ret;

	if ((intptr_t)converter == -1)
		return complain("%s: cannot read UTF-16 here: save the file in UTF-8", at->name);
	out = utf8 = malloc(room + 1);
	/* Half a surrogate pair does no harm in a comment, and spoils any other word. */
	while (utf8 != NULL && iconv(converter, &text, &len, &out, &room) == (size_t)-1 &&
	       len >= 2) {
		*out++ = '?';
		room--;
		text += 2;
		len -= 2;
	}
	iconv_close(converter);
	ret = utf8 == NULL ? complain("%s: no memory to read it", at->name)
			   : parse_lines(at, utf8, out - utf8, fn, arg);
	free(utf8);
	return ret;
}

int
text_parse(const char *name, bool ipv4, char *text, size_t len, text_line_fn *fn, void *arg)
{
	struct place at = {.name = name, .ipv4 = ipv4};

	if (len >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
		return parse_utf16(&at, text, len, fn, arg);
	return parse_lines(&at, text, len, fn, arg);
}

/* Not through stdio: exit() would wait for the lock of a stream whose read is stuck. */
int
text_load(const char *path, bool ipv4, text_line_fn *fn, void *arg)
{
	const size_t limit = (size_t)MAX_FILE_MB << 20;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = -1;
	size_t len = 0;
	char *text;
	int ret;

	if (fd < 0)
		return complain("%s: %s", path, strerror(errno));
	/* Only the pages that the file fills are ever touched. */
	text = malloc(limit + 1);
	while (text != NULL && (got = read(fd, text + len, limit + 1 - len)) > 0)
		len += got;
	if (got < 0)
		ret = complain("%s: %s", path, strerror(errno));
	else if (len == 0) /* More often a save that failed than a wish. */
		ret = complain("%s: is empty; if it is to have no rules, give it a comment", path);
	else if (len > limit)
		ret = complain("%s: larger than %d MB, the limit of a rule file", path,
			       MAX_FILE_MB);
	else
		ret = text_parse(path, ipv4, text, len, fn, arg);
	free(text);
	close(fd);
	return ret;
}

int
text_parse_network(const struct place *at, const char *word, const char *option,
		   struct prefix *prefix)
{
	const char *fault = prefix_parse(word != NULL ? word : "", prefix);
	struct prefix network = *prefix;

	if (fault != NULL)
		return refuse(at, "'%.64s' %s", word != NULL ? word : "", fault);
	if (ip_is4(prefix->addr) != at->ipv4)
		return refuse(at, "%s belongs in the file of %s%d", word, option, at->ipv4 ? 6 : 4);
	network.addr = ip_and(prefix->addr, ip_mask(prefix->depth));
	if (!ip_equal(network.addr, prefix->addr))
		return refuse(at, "%s has bits set beyond its length; the network is %s", word,
			      prefix_text(&network).s);
	return 0;
}

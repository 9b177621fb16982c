/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Collects the findings, and prints them as text or JSON. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_debug.h>

#include "doctor.h"

/* Each check reports at most once. */
#define MAX_FINDINGS 96

static const char *const verdicts[] = {"ok", "warning", "problem"};

struct finding {
	char check[NAME_LEN];
	enum verdict verdict;
	char text[512];
	char cure[512];
};

static struct {
	unsigned int count;
	struct finding at[MAX_FINDINGS];
} *findings;

void *
shared_zalloc(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory != MAP_FAILED)
		return memory;
	perror("dpdk-ipoib-doctor");
	exit(EXIT_FAILURE);
}

void
report_init(void)
{
	findings = shared_zalloc(sizeof(*findings));
}

bool
report(const char *check, enum verdict verdict, const char *cure, const char *format, ...)
{
	struct finding *finding = &findings->at[findings->count];
	va_list args;

	RTE_VERIFY(findings->count < MAX_FINDINGS);
	finding->verdict = verdict;
	snprintf(finding->check, sizeof(finding->check), "%s", check);
	snprintf(finding->cure, sizeof(finding->cure), "%s", cure != NULL ? cure : "");
	va_start(args, format);
	vsnprintf(finding->text, sizeof(finding->text), format, args);
	va_end(args);
	findings->count++;
	return verdict != VERDICT_PROBLEM;
}

unsigned int
report_count(void)
{
	return findings->count;
}

/* Returns the index after the check's last finding, or 0. */
static unsigned int
find(const char *check)
{
	unsigned int end = findings->count;

	while (end > 0 && strcmp(findings->at[end - 1].check, check) != 0)
		end--;
	return end;
}

bool
report_has(const char *check)
{
	return find(check) != 0;
}

void
report_cut(unsigned int first, unsigned int end)
{
	memmove(&findings->at[first], &findings->at[end],
		(findings->count - end) * sizeof(struct finding));
	findings->count -= end - first;
}

void
report_withdraw(const char *check)
{
	unsigned int end = find(check);

	if (end != 0)
		report_cut(end - 1, end);
}

/* The length of the character at c, or 0 if it is not UTF-8 (RFC 3629, section 4). */
static unsigned int
utf8_length(const unsigned char *c)
{
	unsigned int len = *c < 0x80		    ? 1
			   : *c < 0xc2 || *c > 0xf4 ? 0
			   : *c < 0xe0		    ? 2
			   : *c < 0xf0		    ? 3
						    : 4;
	unsigned char low = *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
	unsigned char high = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;

	for (unsigned int i = 1; i < len; i++, low = 0x80, high = 0xbf) {
		if (c[i] < low || c[i] > high)
			return 0;
	}
	return len;
}

static void
print_member(const char *name, const char *text, const char *after)
{
	printf("\"%s\": ", name);
	if (text == NULL || text[0] == '\0') {
		printf("null%s", after);
		return;
	}
	putchar('"');
	for (const unsigned char *c = (const unsigned char *)text; *c != '\0';) {
		unsigned int len = utf8_length(c);

		if (len == 0 || *c < ' ' || *c == '"' || *c == '\\')
			printf("\\u%04x", len == 0 ? 0xfffd : *c);
		else
			printf("%.*s", (int)len, c);
		c += RTE_MAX(len, 1u);
	}
	printf("\"%s", after);
}

static void
print_json(enum verdict worst, const char *vdev)
{
	printf("{\n  ");
	print_member("verdict", verdicts[worst], ",\n  ");
	print_member("vdev", vdev, ",\n  \"checks\": [\n");
	for (unsigned int i = 0; i < findings->count; i++) {
		printf("    {");
		print_member("check", findings->at[i].check, ", ");
		print_member("verdict", verdicts[findings->at[i].verdict], ", ");
		print_member("finding", findings->at[i].text, ", ");
		print_member("cure", findings->at[i].cure,
			     i + 1 < findings->count ? "},\n" : "}\n");
	}
	printf("  ]\n}\n");
}

static void
print_text(const char *vdev)
{
	for (const struct finding *f = findings->at; f < findings->at + findings->count; f++) {
		printf("%-8s %-21s %s\n", verdicts[f->verdict], f->check, f->text);
		if (f->cure[0] != '\0')
			printf("%-30s cure: %s\n", "", f->cure);
	}
	if (vdev != NULL)
		printf("\nUse --vdev=%s\n", vdev);
}

int
report_print(bool json, const char *vdev)
{
	enum verdict worst = VERDICT_OK;

	for (unsigned int i = 0; i < findings->count; i++)
		worst = RTE_MAX(worst, findings->at[i].verdict);
	if (json)
		print_json(worst, vdev);
	else
		print_text(vdev);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		perror("dpdk-ipoib-doctor: the report cannot be written");
		return EXIT_FAILURE;
	}
	return worst == VERDICT_PROBLEM ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The commands of "iblab" that the daemon carries out. Each returns at once. */

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"

struct command {
	int count;
	char **words; /* those after the command's name */
	struct adapter *adapter;
	FILE *out;
};

struct setting {
	const char *name;
	size_t offset;
	uint32_t least, most;
};

#define X(name, initial, least, most) {#name, offsetof(struct iblab_settings, name), least, most},
static const struct setting adapter_settings[] = {IBLAB_SETTINGS(X){0}};
#undef X
#define X(name, initial, least, most) {#name, offsetof(struct subnet_settings, name), least, most},
static const struct setting subnet_settings[] = {SUBNET_SETTINGS(X){0}};
#undef X

__attribute__((format(printf, 2, 3))) static int
fail(const struct command *c, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(c->out, format, args);
	va_end(args);
	return -EINVAL;
}

static bool
word_is(const struct command *c, int index, const char *word)
{
	return index < c->count && strcmp(c->words[index], word) == 0;
}

static bool
parse_number(const char *text, uint32_t least, uint32_t most, uint32_t *value)
{
	char *end;
	unsigned long long n = strtoull(text, &end, 0);

	*value = n;
	return end != text && *end == '\0' && n >= least && n <= most;
}

static int
settled(const struct command *c)
{
	int ret = opensm_settled();

	if (ret < 0)
		return fail(c, "OpenSM has ended: see %s/opensm/*/log", lab.options.dir);
	if (ret == 0 && opensm_master() != NULL && port_plugged(opensm_master()->port) &&
	    !sa_settled())
		return IBLAB_UNSETTLED;
	return ret;
}

static int
started(const struct command *c, int ret)
{
	return ret < 0 ? fail(c, "cannot start OpenSM: %s", strerror(-ret)) : IBLAB_UNSETTLED;
}

static void
print_status(const struct adapter *adapter, FILE *out)
{
	static const char *const states[] = {"", "down", "init", "armed", "active"};
	static const char *const kinds[] = {"adapter", "vf", "ethernet"};
	const struct iblab_adapter *shared = adapter->shared;
	const struct iblab_port_frame *port = &shared->port;
	char gid[INET6_ADDRSTRLEN];
	int pkeys = IBLAB_PKEYS;

	while (pkeys > 0 && port->pkeys[pkeys - 1] == 0)
		pkeys--;
	fprintf(out, "%s:%u kind=%s state=%s lid=%u sm_lid=%u gid=%s pkeys=", shared->host,
		shared->index, kinds[shared->kind], states[port->state], be16toh(port->lid),
		be16toh(port->sm_lid), inet_ntop(AF_INET6, port->gid, gid, sizeof(gid)));
	for (int i = 0; i < pkeys; i++)
		fprintf(out, "%s0x%04x", i != 0 ? "," : "", be16toh(port->pkeys[i]));
	fputc('\n', out);
}

static int
status(const struct command *c)
{
	for (uint32_t i = 0; i < lab.state->adapter_count; i++)
		if (c->adapter == NULL || c->adapter == lab.adapters[i])
			print_status(lab.adapters[i], c->out);
	return 0;
}

static int
counters(const struct command *c)
{
	const struct iblab_counters *of;

	if (c->adapter == NULL) {
#define X(name) fprintf(c->out, #name " %" PRIu64 "\n", lab.counters.name);
		SUBNET_COUNTERS(X)
#undef X
		return 0;
	}
	of = &c->adapter->shared->counters;
#define X(name) fprintf(c->out, #name " %" PRIu64 "\n", (uint64_t)of->name);
	IBLAB_COUNTERS(X)
#undef X
	for (int i = 0; i < IBLAB_MAX_VECTORS; i++)
		if (of->vector_events[i] != 0)
			fprintf(c->out, "events.vector%d %" PRIu64 "\n", i,
				(uint64_t)of->vector_events[i]);
	if (c->adapter->device != NULL) {
		of = &c->adapter->shared->kernel_counters;
#define X(name) fprintf(c->out, "kernel." #name " %" PRIu64 "\n", (uint64_t)of->name);
		IBLAB_COUNTERS(X)
#undef X
	}
	objects_print_counts(c->adapter, c->out);
	mad_print_counts(c->adapter, c->out);
	return 0;
}

static int
objects(const struct command *c)
{
	if (c->count == 2 && !word_is(c, 1, "kernel"))
		return -EBADMSG;
	objects_print(c->adapter, c->count == 2, c->out);
	return 0;
}

static _Atomic uint32_t *
setting_value(const struct command *c, const struct setting *setting)
{
	char *base =
		c->adapter != NULL ? (char *)&c->adapter->shared->settings : (char *)&lab.settings;

	return (_Atomic uint32_t *)(base + setting->offset);
}

static int
assign(const struct command *c, const struct setting *s, const char *word, bool apply)
{
	size_t length = strcspn(word, "=");
	uint32_t value;

	while (s->name != NULL && (strlen(s->name) != length || memcmp(s->name, word, length) != 0))
		s++;
	if (s->name == NULL)
		return fail(c, "no setting '%.*s': 'iblab set %s' lists them", (int)length, word,
			    c->words[0]);
	if (word[length] != '=' || !parse_number(word + length + 1, s->least, s->most, &value))
		return fail(c, "%s takes a number from %u to %u", s->name, s->least, s->most);
	if (apply)
		*setting_value(c, s) = value;
	return 0;
}

static int
set(const struct command *c)
{
	const struct setting *table = c->adapter != NULL ? adapter_settings : subnet_settings;

	for (const struct setting *s = table; c->count == 1 && s->name != NULL; s++)
		fprintf(c->out, "%s=%u\n", s->name, (uint32_t)*setting_value(c, s));
	for (int i = 1; i < c->count; i++)
		if (assign(c, table, c->words[i], false) < 0)
			return -EINVAL;
	for (int i = 1; i < c->count; i++)
		assign(c, table, c->words[i], true);
	if (c->adapter != NULL) {
		adapter_publish(c->adapter, 0);
		sysfs_update(c->adapter, NULL);
	}
	return 0;
}

static int
add(const struct command *c)
{
	const struct adapter *existing = adapter_find(c->words[0]), *parent = NULL;
	enum iblab_adapter_kind kind = IBLAB_KIND_PHYSICAL;

	if (!host_name_valid(c->words[0]))
		return fail(c, "a host name is 1 to 31 of a-z, 0-9, - and _");
	if (existing != NULL && existing->device != NULL)
		return fail(c, "%s runs Linux, which takes no more adapters", c->words[0]);
	if (word_is(c, 1, "none") && c->count == 2)
		return sysfs_add_host(c->words[0]);
	if (word_is(c, 1, "vf") && c->count == 3) {
		kind = IBLAB_KIND_VIRTUAL;
		parent = adapter_find(c->words[2]);
		if (parent == NULL || parent->port == NULL)
			return fail(c, "'%s' is no InfiniBand adapter", c->words[2]);
	} else if (word_is(c, 1, "ethernet") && c->count == 2) {
		kind = IBLAB_KIND_ETHERNET;
	} else if (c->count == 3 || (c->count == 2 && !word_is(c, 1, "adapter"))) {
		return -EBADMSG;
	}
	if (adapter_add(c->words[0], kind, parent != NULL ? parent->port : NULL) == NULL)
		return fail(c, "cannot add it: %s (the limits are %d ports and %d VFs on each)",
			    strerror(errno), SWITCH_PORTS, PORT_FUNCTIONS - 1);
	return IBLAB_UNSETTLED;
}

static int
plug(const struct command *c)
{
	const struct iblab_adapter *physical = c->adapter->port->functions[0]->shared;
	bool up = word_is(c, 1, "up");

	if (!up && !word_is(c, 1, "down"))
		return -EBADMSG;
	if (up && physical->health != IBLAB_HEALTHY)
		return fail(c, "%s has no working adapter", c->words[0]);
	sma_plug(c->adapter->port, up);
	return IBLAB_UNSETTLED;
}

static int
add_manager_host(const char *host)
{
	return adapter_add(host, IBLAB_KIND_PHYSICAL, NULL) != NULL ? 0 : -1;
}

static int
sm(const struct command *c)
{
	if (word_is(c, 0, "stop") || word_is(c, 0, "restart"))
		opensm_stop();
	if (word_is(c, 0, "stop"))
		return 0;
	if (word_is(c, 0, "start") || word_is(c, 0, "restart"))
		return started(c, opensm_start(false));
	if (word_is(c, 0, "sweep")) {
		opensm_sweep();
		return IBLAB_UNSETTLED;
	}
	if (word_is(c, 0, "standby")) {
		int ret = opensm_start_standby(add_manager_host);

		return ret == -ESRCH ? fail(c, "a standby needs a master: 'iblab sm restart'")
				     : started(c, ret);
	}
	if (!word_is(c, 0, "failover"))
		return -EBADMSG;
	return opensm_fail_over() < 0 ? fail(c, "there is no standby: 'iblab sm standby'")
				      : IBLAB_UNSETTLED;
}

static int
lid(const struct command *c)
{
	bool silent = word_is(c, 2, "silent");
	uint32_t value;

	if (c->count == 3 && !silent)
		return -EBADMSG;
	if (!parse_number(c->words[1], 1, FIRST_MLID - 1, &value))
		return fail(c, "a LID is a number from 1 to %d", FIRST_MLID - 1);
	for (struct port *port = lab.ports; port <= lab.ports + SWITCH_PORTS; port++)
		if (port != c->adapter->port && be16toh(port->host.info.lid) == value)
			return fail(c, "LID %u belongs to %s", value,
				    port->number ? port->functions[0]->shared->host : "the switch");
	c->adapter->port->wanted_lid = value;
	opensm_stop();
	return started(c, opensm_start(silent));
}

static int
partitions(const struct command *c)
{
	int ret;

	if (c->count == 2 && !word_is(c, 1, "restart"))
		return -EBADMSG;
	ret = opensm_set_partitions(c->words[0]);
	if (ret < 0)
		return fail(c, "%s: %s", c->words[0], strerror(-ret));
	if (c->count == 1) {
		opensm_sweep();
		return IBLAB_UNSETTLED;
	}
	opensm_stop();
	return started(c, opensm_start(false));
}

static int
qp_fault(const struct command *c, enum iblab_fault fault)
{
	uint32_t qpn = 0;

	if (c->count == 3 && (!parse_number(c->words[2], 2, IBLAB_MULTICAST_QPN, &qpn) ||
			      object_find(c->adapter, qpn) == NULL))
		return fail(c, "%s has no QP %s", c->words[0], c->words[2]);
	links_send(c->adapter, &(struct packet){.frame = {.type = IBLAB_FRAME_FAULT,
							  .code = fault,
							  .dqpn = htobe32(qpn)}});
	return 0;
}

static int
fault(const struct command *c)
{
	static const char *const qp_faults[] = {"qp-error", "send-error", "cq-overrun"};
	static const char *const healths[] = {"restore", "fatal", "remove"};

	if (word_is(c, 1, "reregister")) {
		adapter_publish(c->adapter, IBLAB_EVENT_CLIENT_REREGISTER);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(qp_faults); i++)
		if (word_is(c, 1, qp_faults[i]))
			return qp_fault(c, i);
	for (size_t i = 0; i < ARRAY_SIZE(healths); i++) {
		if (word_is(c, 1, healths[i])) {
			adapter_set_health(c->adapter, i);
			return IBLAB_UNSETTLED;
		}
	}
	return -EBADMSG;
}

static int
down(const struct command *c)
{
	(void)c;
	lab.stopping = true;
	return 0;
}

/* What a command's first word names. */
enum target {
	NOTHING,
	ADAPTER,
	PORT,
	ADAPTER_OR_SUBNET
};

static const struct verb {
	const char *name;
	int least, most;
	enum target target;
	int (*run)(const struct command *c);
} verbs[] = {
	{"add", 1, 3, NOTHING, add},
	{"counters", 1, 1, ADAPTER_OR_SUBNET, counters},
	{"down", 0, 0, NOTHING, down},
	{"fault", 2, 3, ADAPTER, fault},
	{"lid", 2, 3, PORT, lid},
	{"link", 2, 2, PORT, plug},
	{"objects", 1, 2, ADAPTER, objects},
	{"partitions", 1, 2, NOTHING, partitions},
	{"set", 1, INT32_MAX, ADAPTER_OR_SUBNET, set},
	{"sm", 1, 1, NOTHING, sm},
	{"status", 0, 1, ADAPTER_OR_SUBNET, status},
	{"wait", 0, 0, NOTHING, settled},
};

/* -EBADMSG asks the caller to print the usage. */
int
command_run(int count, char **words, FILE *out)
{
	struct command c = {.count = count - 1, .words = words + 1, .out = out};
	const struct verb *verb = NULL;

	capture_flush();
	for (size_t i = 0; i < ARRAY_SIZE(verbs) && count > 0; i++)
		if (strcmp(verbs[i].name, words[0]) == 0)
			verb = &verbs[i];
	if (verb == NULL || c.count < verb->least || c.count > verb->most)
		return -EBADMSG;
	if (verb->target == NOTHING || c.count == 0 ||
	    (verb->target == ADAPTER_OR_SUBNET && word_is(&c, 0, "subnet")))
		return verb->run(&c);
	c.adapter = adapter_find(c.words[0]);
	if (c.adapter == NULL)
		return fail(&c, "no adapter '%s': 'iblab status' lists them", c.words[0]);
	if (verb->target == PORT && c.adapter->port == NULL)
		return fail(&c, "%s is in Ethernet mode and not on the subnet", c.words[0]);
	return verb->run(&c);
}

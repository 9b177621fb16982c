/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The thread that serves the counters to Prometheus, in its text format 0.0.4. */

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_ethdev.h>

#include "base/thread.h"
#include "control/devices.h"
#include "control/metrics.h"
#include "control/report.h"
#include "kernel/rib.h"
#include "table/access.h"
#include "table/neigh.h"
#include "table/route.h"

#define MAX_CLIENTS 16
#define CLIENT_SECONDS 10
#define COUNTER_MEANING(constant, name, meaning) [constant] = (meaning),

/* It gets one answer. None waits for another, however slow that is. */
static struct client {
	int fd; /* -1 for a free entry */
	uint64_t deadline;
	char request[4096];
	size_t received;
	char *answer;
	size_t len, sent;
} clients[MAX_CLIENTS];

static int listener = -1;

static void
family(FILE *out, const char *name, const char *type, const char *meaning)
{
	fprintf(out, "# HELP l3fwd_%s %s.\n# TYPE l3fwd_%s %s\n", name, meaning, name, type);
}

static void
single(FILE *out, const char *name, const char *type, const char *meaning, uint64_t value)
{
	family(out, name, type, meaning);
	fprintf(out, "l3fwd_%s %" PRIu64 "\n", name, value);
}

static void
print_router(FILE *out)
{
	static const char *const meanings[] = {COUNTERS(COUNTER_MEANING)};
	char name[64];

	for (enum counter counter = 0; counter < FIRST_DROP; counter++) {
		snprintf(name, sizeof(name), "%s_total", counter_names[counter]);
		single(out, name, "counter", meanings[counter], counter_total(counter));
	}
	family(out, "drops_total", "counter", "Packets that the router dropped");
	for (enum counter counter = FIRST_DROP; counter < NB_COUNTERS; counter++)
		fprintf(out, "l3fwd_drops_total{reason=\"%s\"} %" PRIu64 "\n",
			counter_names[counter] + strlen("drop_"), counter_total(counter));
	single(out, "routes", "gauge", "Routes in force", routes_count(routes_lock()));
	routes_unlock();
	single(out, "routes_missing", "gauge", "Routes of the kernel that have no room",
	       rib_missing());
	single(out, "neighbours", "gauge", "Entries of the neighbour table", neigh_count());
}

static void
print_access(FILE *out)
{
	const struct access_table *table = access_lock();

	if (table != NULL)
		family(out, "access_packets_total", "counter",
		       "Packets that met each access rule; line 0 has those that met none");
	for (int v = 0; v < 2 && table != NULL; v++) {
		const struct access_set *set = &table->sets[v];

		for (uint32_t verdict = 0; verdict <= set->list.count; verdict++)
			fprintf(out,
				"l3fwd_access_packets_total{ip=\"%d\",line=\"%u\",rule=\"%s\"} %" PRIu64
				"\n",
				v == 0 ? 4 : 6,
				verdict != 0 ? set->list.rules[verdict - 1].line : 0,
				verdict != 0 ? access_text(&set->list.rules[verdict - 1]).s
					     : "none",
				access_hits(set, verdict));
	}
	access_unlock();
}

static void
print_xstats(FILE *out, const struct port *port)
{
	int count = RTE_MAX(rte_eth_xstats_get_names(port->ethdev, NULL, 0), 1);
	struct rte_eth_xstat_name *names = calloc(count, sizeof(*names));
	struct rte_eth_xstat *values = calloc(count, sizeof(*values));

	if (names == NULL || values == NULL ||
	    rte_eth_xstats_get_names(port->ethdev, names, count) != count ||
	    rte_eth_xstats_get(port->ethdev, values, count) != count)
		count = 0;
	for (int i = 0; i < count; i++) {
		char *name = names[values[i].id].name;

		for (char *odd = name; (odd = strpbrk(odd, "\"\\\n")) != NULL;)
			*odd = '_';
		fprintf(out, "l3fwd_port_xstat{port=\"%u\",name=\"%s\"} %" PRIu64 "\n", port->id,
			name, values[i].value);
	}
	free(names);
	free(values);
}

static void
print_ports(FILE *out)
{
	static const struct {
		const char *name, *meaning;
		size_t offset;
	} fields[] = {
		{"port_rx_packets_total", "Frames received",
		 offsetof(struct rte_eth_stats, ipackets)},
		{"port_rx_bytes_total", "Bytes received", offsetof(struct rte_eth_stats, ibytes)},
		{"port_rx_missed_total", "Frames lost for want of room",
		 offsetof(struct rte_eth_stats, imissed)},
		{"port_rx_errors_total", "Faulty frames received",
		 offsetof(struct rte_eth_stats, ierrors)},
		{"port_tx_packets_total", "Frames sent", offsetof(struct rte_eth_stats, opackets)},
		{"port_tx_bytes_total", "Bytes sent", offsetof(struct rte_eth_stats, obytes)},
		{"port_tx_errors_total", "Frames that could not be sent",
		 offsetof(struct rte_eth_stats, oerrors)},
	};
	struct rte_eth_stats stats[MAX_PORTS];
	bool have[MAX_PORTS] = {0};

	family(out, "port_up", "gauge", "Whether the port has a link");
	FOREACH_PORT(port) {
		fprintf(out, "l3fwd_port_up{port=\"%u\"} %d\n", port->id, port->up);
	}
	family(out, "port_xstat", "untyped", "The driver's extended statistics");
	devices_lock();
	FOREACH_PORT(port) {
		have[port->id] =
			port->running && rte_eth_stats_get(port->ethdev, &stats[port->id]) == 0;
		if (port->running)
			print_xstats(out, port);
	}
	devices_unlock();
	for (size_t i = 0; i < RTE_DIM(fields); i++) {
		family(out, fields[i].name, "counter", fields[i].meaning);
		for (unsigned int id = 0; id < MAX_PORTS; id++)
			if (have[id])
				fprintf(out, "l3fwd_%s{port=\"%u\"} %" PRIu64 "\n", fields[i].name,
					id,
					*(const uint64_t *)RTE_PTR_ADD(&stats[id],
								       fields[i].offset));
	}
}

static bool
prepare_answer(struct client *client)
{
	bool found = strncmp(client->request, "GET /metrics", 12) == 0 &&
		     strchr(" ?", client->request[12]) != NULL;
	char *body = NULL;
	size_t len = 0;
	FILE *out = open_memstream(&body, &len);
	int made = -1;

	if (out == NULL)
		return false;
	if (found) {
		print_router(out);
		print_ports(out);
		print_access(out);
	} else {
		fputs("The counters are at /metrics.\n", out);
	}
	if (fclose(out) == 0)
		made = asprintf(&client->answer,
				"HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4\r\n"
				"Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
				found ? "200 OK" : "404 Not Found", len, body);
	free(body);
	if (made < 0)
		client->answer = NULL;
	client->len = made;
	return made >= 0;
}

/* Returns whether there is more to do for it. */
static bool
serve(struct client *client)
{
	ssize_t done;

	if (client->answer != NULL) {
		done = write(client->fd, client->answer + client->sent, client->len - client->sent);
		return done > 0 && (client->sent += done) < client->len;
	}
	done = read(client->fd, client->request + client->received,
		    sizeof(client->request) - 1 - client->received);
	if (done <= 0)
		return false;
	client->received += done;
	return (strstr(client->request, "\r\n\r\n") == NULL &&
		strstr(client->request, "\n\n") == NULL) ||
	       prepare_answer(client);
}

static void
dismiss(struct client *client)
{
	if (client->fd >= 0)
		close(client->fd);
	free(client->answer);
	*client = (struct client){.fd = -1};
}

static void
metrics_round(void)
{
	struct pollfd waits[MAX_CLIENTS + 1] = {[MAX_CLIENTS] = {listener, POLLIN, 0}};
	struct client *oldest = clients;
	uint64_t now;
	int fd;

	for (int i = 0; i < MAX_CLIENTS; i++)
		waits[i] = (struct pollfd){clients[i].fd,
					   clients[i].answer != NULL ? POLLOUT : POLLIN, 0};
	poll(waits, RTE_DIM(waits), THREAD_TICK_MS);
	now = rte_get_timer_cycles();
	for (int i = 0; i < MAX_CLIENTS; i++) {
		if (clients[i].fd >= 0 &&
		    (now > clients[i].deadline || (waits[i].revents != 0 && !serve(&clients[i]))))
			dismiss(&clients[i]);
		if (clients[i].deadline < oldest->deadline)
			oldest = &clients[i];
	}
	fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0)
		return;
	dismiss(oldest);
	oldest->fd = fd;
	oldest->deadline = now + CLIENT_SECONDS * rte_get_timer_hz();
}

int
metrics_listen(void)
{
	rte_be16_t port = rte_cpu_to_be_16(options.metrics_port);
	struct sockaddr_in in4 = {AF_INET, port, {options.metrics_addr.words[3]}, {0}};
	struct sockaddr_in6 in6 = {.sin6_family = AF_INET6, .sin6_port = port};
	bool ipv4 = ip_is4(options.metrics_addr);
	const int on = 1;

	memcpy(&in6.sin6_addr, &options.metrics_addr, sizeof(in6.sin6_addr));
	for (int i = 0; i < MAX_CLIENTS; i++)
		clients[i].fd = -1;
	listener = socket(ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* The address may be one that a mirror has yet to get. */
	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(listener, SOL_IP, IP_FREEBIND, &on, sizeof(on)) < 0 ||
	    bind(listener, ipv4 ? (struct sockaddr *)&in4 : (struct sockaddr *)&in6,
		 ipv4 ? sizeof(in4) : sizeof(in6)) < 0 ||
	    listen(listener, MAX_CLIENTS) < 0)
		return complain("--metrics: cannot listen on port %u of %s: %s",
				options.metrics_port, ip_text(options.metrics_addr).s,
				strerror(errno));
	return 0;
}

int
metrics_start(void)
{
	return thread_start("l3fwd-metrics", metrics_round, false);
}

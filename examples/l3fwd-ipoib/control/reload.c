/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reloads the rules, in a thread of its own: reading a file may take for ever. */

#include <errno.h>
#include <stdio.h>

#include "base/compat.h"
#include "config/options.h"
#include "control/reload.h"
#include "table/access.h"
#include "table/route.h"

static pthread_mutex_t applying = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static bool requested;
static atomic_bool reading;

int
rule_files_read(struct rule_files *files)
{
	for (int v = 0; v < 2; v++)
		if (options.access[v] != NULL &&
		    access_list_load(&files->access[v], options.access[v], v == 0) < 0)
			return -EINVAL;
	return rules_load(&files->routes);
}

int
rule_files_apply(struct rule_files *files)
{
	uint32_t nb_access = files->access[0].count + files->access[1].count;
	struct access_table *access = NULL;
	struct route_table *routes = NULL;

	if (access_enabled() && (access = access_table_build(files->access)) == NULL)
		return -EINVAL;
	if (!options.kernel && (routes = route_table_build(&files->routes)) == NULL) {
		access_table_free(access);
		return -EINVAL;
	}
	if (access != NULL) {
		access_replace(access);
		printf("%u access rules in force%s\n", nb_access,
		       options.access[0] == NULL   ? "; without --access_ipv4, no IPv4 is forwarded"
		       : options.access[1] == NULL ? "; without --access_ipv6, no IPv6 is forwarded"
						   : "");
	}
	if (routes != NULL) {
		routes_replace(routes);
		printf("%u routes in force\n", files->routes.count);
	}
	return 0;
}

void
rule_files_free(struct rule_files *files)
{
	rules_free(&files->routes);
	access_list_free(&files->access[0]);
	access_list_free(&files->access[1]);
}

static void
reload(void)
{
	struct rule_files files = {0};
	int ret;

	reading = true;
	ret = rule_files_read(&files);
	reading = false;
	pthread_mutex_lock(&applying);
	if (ret == 0 && !stopping)
		ret = rule_files_apply(&files);
	pthread_mutex_unlock(&applying);
	rule_files_free(&files);
	if (ret == 0)
		return;
	control_counters[RELOADS_FAILED]++;
	complain("the reload failed: the old %s stay in force", options.kernel ? "access rules"
								: access_enabled()
									? "access rules and routes"
									: "routes");
}

static control_result_t
reload_main(void *unused __rte_unused)
{
	while (!stopping) {
		pthread_mutex_lock(&lock);
		while (!requested)
			pthread_cond_wait(&wake, &lock);
		requested = false;
		pthread_mutex_unlock(&lock);
		reload();
	}
	return 0;
}

void
reload_request(void)
{
	bool stuck = reading;

	pthread_mutex_lock(&lock);
	requested = true;
	pthread_cond_signal(&wake);
	pthread_mutex_unlock(&lock);
	if (stuck)
		complain("an earlier reload is still reading its files; this one follows it");
}

int
reload_start(void)
{
	control_thread_t thread;

	if (control_thread_create(&thread, "l3fwd-reload", reload_main, NULL) != 0)
		return complain("cannot create the thread l3fwd-reload");
	return 0;
}

void
reload_stop(void)
{
	stopping = true;
	pthread_mutex_lock(&applying);
	pthread_mutex_unlock(&applying);
}

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The OpenSM processes: a master and at most one standby, on the hosts "sm" and "sm2". Their
 * output is copied to a log, and tells when a sweep has ended.
 */

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon.h"

#define SA_RETRY_MS 5
#define PARTITIONS "opensm/partitions.conf"
#define CONFIG "opensm/opensm.conf"
#define MEMBERSHIPS "opensm/memberships"
#define TOP_PRIORITY 15
/* OpenSM ignores a trap that keeps coming, so a change that goes unswept gets a nudge. */
#define NUDGE_MS 100

struct manager {
	const char *host;
	pid_t pid;
	unsigned int priority;
	struct watch output;
	FILE *log;
	char line[512];
	size_t line_length;
	bool standing_by;
};

static struct manager managers[] = {{.host = "sm"}, {.host = "sm2"}};
static struct manager *master = &managers[0], *standby = &managers[1];
static enum {
	SWEPT,
	SWEEPING,
	CHANGED
} progress;
static struct timer nudge_timer;
static bool crashed, silenced;

static int
write_file(const char *path, const char *text, size_t length)
{
	FILE *file = fopen("opensm/.new", "we");

	if (file == NULL)
		return -errno;
	fwrite(text, 1, length, file);
	return fclose(file) != 0 || rename("opensm/.new", path) < 0 ? -errno : 0;
}

/* OpenSM reads this again at every heavy sweep. */
static int
write_config(bool reregister)
{
	char text[256];
	int length = snprintf(text, sizeof(text),
			      "force_log_flush TRUE\n"
			      "fsync_high_avail_files FALSE\n"
			      "sa_db_dump TRUE\n"
			      "sminfo_polling_timeout 250\n"
			      "max_msg_fifo_timeout 0\n"
			      "fdr10 0\n"
			      "no_clients_rereg %s\n",
			      reregister ? "FALSE" : "TRUE");

	silenced = !reregister;
	return write_file(CONFIG, text, length);
}

struct adapter *
opensm_master(void)
{
	return master->pid != 0 ? adapter_find(master->host) : NULL;
}

static void
ask_sa(struct timer *timer)
{
	if (opensm_master() == NULL || sa_settled() || opensm_settled() != 0)
		return;
	timer_start(timer, SA_RETRY_MS, ask_sa);
	sa_ask(opensm_master());
}

void
opensm_poll_sa(void)
{
	static struct timer timer;

	timer_start(&timer, 0, ask_sa);
}

static void
read_line(struct manager *manager, const char *line)
{
	if (strstr(line, "Entering STANDBY state") != NULL)
		manager->standing_by = true;
	if (strstr(line, "Entering MASTER state") != NULL)
		manager->standing_by = false;
	if (strstr(line, "SUBNET UP") != NULL && manager == master && progress == SWEEPING) {
		progress = SWEPT;
		lab.counters.sweeps++;
		if (silenced)
			write_config(true);
		opensm_poll_sa();
	}
}

/* Returns false at the end of the output. */
static bool
read_output(struct manager *m)
{
	char text[4096];
	ssize_t n;

	while ((n = read(m->output.fd, text, sizeof(text))) > 0) {
		fwrite(text, 1, n, m->log);
		for (ssize_t i = 0; i < n; i++) {
			if (text[i] == '\n') {
				m->line[m->line_length] = '\0';
				m->line_length = 0;
				read_line(m, m->line);
			} else if (m->line_length < sizeof(m->line) - 1) {
				m->line[m->line_length++] = text[i];
			}
		}
	}
	fflush(m->log);
	return n != 0;
}

/* It keeps nothing that a clean exit would save. */
static void
end(struct manager *manager)
{
	if (manager->pid == 0)
		return;
	kill(manager->pid, SIGKILL);
	waitpid(manager->pid, NULL, 0);
	manager->pid = 0;
	watch_remove(&manager->output);
	close(manager->output.fd);
	fclose(manager->log);
}

static void
output_ready(struct watch *watch, uint32_t events)
{
	struct manager *manager = CONTAINER_OF(watch, struct manager, output);

	(void)events;
	if (!read_output(manager)) {
		end(manager);
		crashed = true;
	}
}

static void
nudge(struct timer *timer)
{
	(void)timer;
	if (progress == CHANGED && master->pid != 0 && sa_settled())
		kill(master->pid, SIGHUP);
}

void
opensm_subnet_changed(void)
{
	progress = CHANGED;
	timer_start(&nudge_timer, NUDGE_MS, nudge);
}

void
opensm_sweep_began(const struct adapter *adapter)
{
	if (adapter != opensm_master())
		return;
	/* The end of the sweep before must not pass for the end of this one. */
	read_output(master);
	progress = SWEEPING;
}

void
opensm_sweep(void)
{
	if (master->pid == 0)
		return;
	progress = CHANGED;
	kill(master->pid, SIGHUP);
}

int
opensm_settled(void)
{
	struct adapter *adapter = opensm_master();

	if (crashed)
		return -ECHILD;
	if (adapter == NULL || !port_plugged(adapter->port))
		return 0;
	if (progress != SWEPT || (standby->pid != 0 && !standby->standing_by))
		return IBLAB_UNSETTLED;
	FOREACH_PORT(port)
		if (port_plugged(port) && port_state(port) != IBV_PORT_ACTIVE)
			return IBLAB_UNSETTLED;
	return 0;
}

/* OpenSM gives a port the LID that its cache has for the GUID. */
static int
write_lids(const char *host)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "opensm/%s/guid2lid", host);
	file = fopen(path, "we");
	if (file == NULL)
		return -errno;
	for (struct port *port = lab.ports; port <= lab.ports + SWITCH_PORTS; port++) {
		uint16_t lid = port->wanted_lid ? port->wanted_lid : be16toh(port->host.info.lid);

		port->wanted_lid = 0;
		if (lid != 0)
			fprintf(file, "0x%016" PRIx64 " 0x%04x 0x%04x\n\n",
				(uint64_t)be64toh(port->guids[0]), lid, lid);
	}
	return fclose(file) != 0 ? -errno : 0;
}

_Noreturn static void
become_opensm(const struct manager *manager, int output, bool keep_memberships)
{
	char dir[PATH_MAX], priority[16];
	sigset_t none;

	snprintf(dir, sizeof(dir), "opensm/%s", manager->host);
	snprintf(priority, sizeof(priority), "%u", manager->priority);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	setenv("IBLAB_DIR", lab.options.dir, 1);
	setenv("IBLAB_HOST", manager->host, 1);
	setenv("LD_PRELOAD", lab.options.preload, 1);
	if (lab.options.opensm_libraries != NULL)
		setenv("LD_LIBRARY_PATH", lab.options.opensm_libraries, 1);
	setenv("OSM_CACHE_DIR", dir, 1);
	setenv("OSM_TMP_DIR", dir, 1);
	execl(lab.options.opensm, "opensm", "-F", CONFIG, "-P", PARTITIONS, "-f", "stdout", "-p",
	      priority, "--dump_files_dir", dir, keep_memberships ? "-S" : NULL, MEMBERSHIPS, NULL);
	perror(lab.options.opensm);
	_exit(1);
}

static int
launch(struct manager *manager, unsigned int priority, bool keep_memberships)
{
	char path[PATH_MAX];
	int output[2], ret;

	snprintf(path, sizeof(path), "opensm/%s", manager->host);
	mkdir(path, 0777);
	ret = write_lids(manager->host);
	if (ret < 0)
		return ret;
	snprintf(path, sizeof(path), "opensm/%s/log", manager->host);
	*manager = (struct manager){
		.host = manager->host, .priority = priority, .log = fopen(path, "ae")};
	if (manager->log == NULL)
		return -errno;
	if (pipe2(output, O_CLOEXEC) < 0) {
		ret = -errno;
		fclose(manager->log);
		return ret;
	}
	fcntl(output[0], F_SETFL, O_NONBLOCK);
	ret = watch_add(&manager->output, output[0], output_ready);
	manager->pid = ret == 0 ? fork() : -1;
	if (manager->pid == 0)
		become_opensm(manager, output[1], keep_memberships);
	ret = manager->pid < 0 ? -errno : 0;
	close(output[1]);
	if (ret < 0) {
		manager->pid = 0;
		close(output[0]);
		fclose(manager->log);
	}
	return ret;
}

int
opensm_start(bool keep_memberships)
{
	char dump[PATH_MAX];
	int ret;

	if (master->pid != 0)
		return 0;
	/* OpenSM writes a new dump only when something has changed. */
	snprintf(dump, sizeof(dump), "opensm/%s/opensm-sa.dump", master->host);
	if (keep_memberships && rename(dump, MEMBERSHIPS) < 0 && access(MEMBERSHIPS, R_OK) < 0)
		return -errno;
	ret = write_config(!keep_memberships);
	if (ret < 0)
		return ret;
	crashed = false;
	progress = CHANGED;
	sa_restarted(keep_memberships);
	return launch(master, TOP_PRIORITY, keep_memberships);
}

void
opensm_stop(void)
{
	end(standby);
	end(master);
	crashed = false;
}

int
opensm_start_standby(int (*add_host)(const char *host))
{
	if (master->pid == 0 || master->priority == 0)
		return -ESRCH;
	if (standby->pid != 0)
		return 0;
	if (adapter_find(standby->host) == NULL && add_host(standby->host) < 0)
		return -errno;
	return launch(standby, master->priority - 1, false);
}

int
opensm_fail_over(void)
{
	struct manager *old = master;

	if (standby->pid == 0)
		return -ESRCH;
	end(old);
	master = standby;
	standby = old;
	progress = CHANGED;
	sa_restarted(false);
	return 0;
}

int
opensm_set_partitions(const char *path)
{
	static char text[64 * 1024];
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), ret;
	ssize_t length;

	if (fd < 0)
		return -errno;
	length = read(fd, text, sizeof(text));
	if (length < 0)
		ret = -errno;
	else
		ret = length == sizeof(text) ? -EFBIG : write_file(PARTITIONS, text, length);
	close(fd);
	return ret;
}

int
opensm_init(void)
{
	const char *partitions = lab.options.vfs ? "Default=0x7fff, ipoib : ALL=full;\n"
						   "Tenant=0x0001, ipoib : ALL=full;\n"
						 : "Default=0x7fff, ipoib : ALL=full;\n";
	int ret;

	if (mkdir("opensm", 0777) < 0)
		return -errno;
	ret = write_config(true);
	if (ret < 0)
		return ret;
	if (lab.options.partitions != NULL)
		return opensm_set_partitions(lab.options.partitions);
	return write_file(PARTITIONS, partitions, strlen(partitions));
}

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The iblab command: starts the daemon, runs programs on its hosts, and passes on the rest. */

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "help.h"

#define PRELOAD "libiblab.so"
#define SETTLE_SECONDS 60

static const char usage_text[] =
	"usage: iblab up [--hosts N] [--adapters N] [--vfs] [--partitions FILE] [--no-sm]\n"
	"                [--multicast-lids N] [--capture FILE] [--capture-ipoib FILE] [--owner PID]\n"
	"       iblab exec HOST COMMAND...\n"
	"       iblab kernel HOST start|status|up|down|address|join|leave|child|hide ...\n"
	"       iblab linux up|exec|restart|down ...\n"
	"       iblab add HOST [adapter | ethernet | none | vf ADAPTER]\n"
	"       iblab link ADAPTER up|down\n"
	"       iblab lid ADAPTER LID [silent]\n"
	"       iblab sm stop|start|restart|sweep|standby|failover\n"
	"       iblab partitions FILE [restart]\n"
	"       iblab fault ADAPTER reregister|fatal|remove|restore\n"
	"       iblab fault ADAPTER qp-error|send-error|cq-overrun [QPN]\n"
	"       iblab set ADAPTER|subnet [NAME=VALUE...]\n"
	"       iblab counters ADAPTER|subnet\n"
	"       iblab objects ADAPTER [kernel]\n"
	"       iblab status [ADAPTER]\n"
	"       iblab wait\n"
	"       iblab down\n"
	"       iblab help [commands|faults|settings|flaws|counters]\n"
	"An ADAPTER is HOST or HOST:N. $IBLAB_DIR selects one of several labs.\n";

static const char *lab_dir;
static char self[PATH_MAX];
static const char *self_dir;

__attribute__((format(printf, 1, 2))) _Noreturn static void
die(const char *format, ...)
{
	va_list args;

	fputs("iblab: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(1);
}

_Noreturn static void
usage(void)
{
	fputs(usage_text, stderr);
	exit(2);
}

/* The result lasts as long as this short-lived process. */
__attribute__((format(printf, 1, 2))) static char *
text(const char *format, ...)
{
	static char pool[64 * 1024];
	static size_t used;
	char *result = pool + used;
	va_list args;

	va_start(args, format);
	used += vsnprintf(result, sizeof(pool) - used, format, args) + 1;
	va_end(args);
	if (used > sizeof(pool))
		die("the arguments or the environment are too long");
	return result;
}

static char *
absolute(const char *path)
{
	char here[PATH_MAX];

	if (path[0] == '/')
		return text("%s", path);
	if (getcwd(here, sizeof(here)) == NULL)
		die("the current folder: %s", strerror(errno));
	return text("%s/%s", here, path);
}

static void
locate(void)
{
	const char *dir = getenv("IBLAB_DIR"), *runtime = getenv("XDG_RUNTIME_DIR");
	struct stat status;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		die("/proc/self/exe: %s", strerror(errno));
	self_dir = dirname(text("%s", self));
	if (dir != NULL && dir[0] != '\0') {
		lab_dir = absolute(dir);
		return;
	}
	lab_dir = text("%s/iblab-%u", runtime != NULL ? runtime : "/tmp", geteuid());
	if (lstat(lab_dir, &status) == 0 && status.st_uid != geteuid())
		die("%s belongs to another user: set IBLAB_DIR", lab_dir);
}

/* Looks beside this program in the build folder, then where it is installed. */
static char *
find_part(const char *name)
{
	static const char *const places[] = {".", "linux", "../..", IBLAB_LIBEXEC_FROM_BIN};
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (realpath(text("%s/%s/%s", self_dir, places[i], name), path) != NULL)
			return text("%s", path);
	return NULL;
}

static const char *
find_preload(void)
{
	const char *path = find_part(PRELOAD);

	if (path == NULL)
		die("%s is missing beside %s: run devtools/setup.sh", PRELOAD, self);
	if (strpbrk(path, " :") != NULL)
		die("%s cannot be preloaded: move it to a path without spaces and colons", path);
	return path;
}

/* $IBLAB_OPENSM is the root of unpacked packages, like the "opensm" of the build folder. */
static void
find_opensm(struct lab_options *options)
{
	const char *root = getenv("IBLAB_OPENSM");

	root = root != NULL ? absolute(root) : find_part("opensm");
	options->opensm = text("%s/usr/sbin/opensm", root != NULL ? root : "");
	if (root != NULL)
		options->opensm_libraries = text("%s/usr/lib/%s", root, IBLAB_MULTIARCH);
	if (access(options->opensm, X_OK) < 0)
		die("%s is missing: run devtools/setup.sh, or set IBLAB_OPENSM to where "
		    "its packages are unpacked",
		    options->opensm);
}

static int
connect_to_lab(void)
{
	int fd = iblab_connect(lab_dir, IBLAB_CALL_SOCKET, SOCK_SEQPACKET);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		die("no lab is up in %s: run 'iblab up', or set IBLAB_DIR", lab_dir);
	if (fd < 0)
		die("%s: %s", lab_dir, strerror(-fd));
	return fd;
}

/* Prints what the daemon says. */
static int
ask(int fd, const char *const *words)
{
	static char request[IBLAB_MAX_CALL], reply[IBLAB_MAX_CALL];
	struct iblab_call call = {
		.op = IBLAB_OP_COMMAND, .data = request, .text = reply, .text_size = sizeof(reply)};
	int ret;

	for (; *words != NULL; words++) {
		size_t size = strlen(*words) + 1;

		if (size > sizeof(request) - call.length)
			usage();
		memcpy(request + call.length, *words, size);
		call.length += size;
	}
	reply[0] = '\0';
	ret = iblab_call(fd, &call);
	if (ret == -EBADMSG)
		usage();
	if (ret < 0)
		fprintf(stderr, "iblab: %s\n", reply[0] != '\0' ? reply : strerror(-ret));
	else
		fputs(reply, stdout);
	return ret;
}

/* Runs a command, and waits for the subnet manager to catch up with it. */
static int
command(int fd, const char *const *words)
{
	uint64_t deadline = iblab_now() + SETTLE_SECONDS * NS_PER_S;
	int ret = ask(fd, words);

	while (ret == IBLAB_UNSETTLED) {
		if (iblab_now() > deadline) {
			fprintf(stderr, "iblab: the subnet does not settle: see %s/opensm/*/log\n",
				lab_dir);
			return -ETIMEDOUT;
		}
		usleep(2000);
		ret = ask(fd, (const char *[]){"wait", NULL});
	}
	return ret;
}

static int
down(int fd)
{
	int ret = ask(fd, (const char *[]){"down", NULL});
	char byte;

	/* The connection closes when the daemon has cleared up and ended. */
	while (ret == 0 && read(fd, &byte, 1) < 0 && errno == EINTR)
		;
	return ret;
}

static unsigned int
number(const char *option, unsigned long least, unsigned long most)
{
	char *end;
	unsigned long value = strtoul(optarg, &end, 0);

	if (end == optarg || *end != '\0' || value < least || value > most)
		die("--%s takes a number from %lu to %lu", option, least, most);
	return value;
}

static void
parse_up(int argc, char **argv, struct lab_options *o)
{
	static const struct option options[] = {
		{"hosts", required_argument, NULL, 'h'},
		{"adapters", required_argument, NULL, 'a'},
		{"vfs", no_argument, NULL, 'v'},
		{"partitions", required_argument, NULL, 'p'},
		{"no-sm", no_argument, NULL, 'n'},
		{"multicast-lids", required_argument, NULL, 'm'},
		{"capture", required_argument, NULL, 'c'},
		{"capture-ipoib", required_argument, NULL, 'i'},
		{"owner", required_argument, NULL, 'o'},
		{0},
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		switch (option) {
		case 'h':
			o->hosts = number("hosts", 0, SWITCH_PORTS - 1);
			break;
		case 'a':
			o->adapters = number("adapters", 1, 8);
			break;
		case 'v':
			o->vfs = true;
			break;
		case 'p':
			o->partitions = absolute(optarg);
			break;
		case 'n':
			o->no_sm = true;
			break;
		case 'm':
			o->multicast_lids = number("multicast-lids", 1, MAX_MLIDS);
			break;
		case 'c':
			o->capture = absolute(optarg);
			break;
		case 'i':
			o->capture_ipoib = absolute(optarg);
			break;
		case 'o':
			o->owner = (pid_t)number("owner", 1, INT32_MAX);
			break;
		default:
			usage();
		}
	}
	if (optind != argc)
		usage();
}

_Noreturn static void
become_daemon(const struct lab_options *options, int ready)
{
	const int first_free = STDERR_FILENO + 1;

	setsid();
	if (ready != first_free)
		dup3(ready, first_free, O_CLOEXEC);
	closefrom(first_free + 1);
	exit(server_run(options, first_free) < 0);
}

static int
up(int argc, char **argv)
{
	struct lab_options options = {
		.dir = lab_dir, .hosts = 2, .adapters = 1, .multicast_lids = 4096};
	int ready[2], fd;
	char byte;
	pid_t pid;

	parse_up(argc, argv, &options);
	options.preload = find_preload();
	find_opensm(&options);
	fd = iblab_connect(lab_dir, IBLAB_CALL_SOCKET, SOCK_SEQPACKET);
	if (fd == -ENAMETOOLONG)
		die("%s is too long for a socket's address: set IBLAB_DIR to a shorter path",
		    lab_dir);
	if (mkdir(lab_dir, 0700) < 0 && errno != EEXIST)
		die("%s: %s", lab_dir, strerror(errno));
	pid = pipe2(ready, O_CLOEXEC) == 0 ? fork() : -1;
	if (pid < 0)
		die("cannot start the daemon: %s", strerror(errno));
	if (pid == 0)
		become_daemon(&options, ready[1]);
	close(ready[1]);
	if (read(ready[0], &byte, 1) != 1)
		return -1;
	fd = connect_to_lab();
	if (command(fd, (const char *[]){"wait", NULL}) == 0)
		return 0;
	fprintf(stderr, "iblab: the lab stays up to be looked at: end it with 'iblab down'\n");
	return -1;
}

/* Puts VALUE first in a list, so that the user's own settings win. */
static void
prepend(const char *name, const char *value, char separator)
{
	const char *old = getenv(name);

	if (old == NULL || old[0] == '\0')
		setenv(name, value, 1);
	else if (strstr(old, value) == NULL)
		setenv(name, text("%s%c%s", value, separator, old), 1);
}

_Noreturn static void
become(char **argv)
{
	setenv("IBLAB_DIR", lab_dir, 1);
	setenv("IBLAB", self, 1);
	execvp(argv[0], argv);
	fprintf(stderr, "iblab: %s: %s\n", argv[0], strerror(errno));
	exit(errno == ENOENT ? 127 : 126);
}

/* That stays so when its guest has ended: a command for it must never run on this machine. */
static bool
runs_linux(const char *adapter)
{
	return access(text("%s/hosts/%.*s/pci0", lab_dir, (int)strcspn(adapter, ":"), adapter),
		      F_OK) == 0;
}

/* ARGV is a command of iblab's, behind one word that may be overwritten. */
_Noreturn static void
become_part(const char *name, char **argv)
{
	argv[0] = find_part(name);
	if (argv[0] == NULL)
		die("%s is missing beside %s: run devtools/setup.sh", name, self);
	become(argv);
}

/* Some settings and faults of a Linux host's adapter are work for its kernel. */
static int
tell_linux(char **argv)
{
	pid_t pid = fork();
	int status;

	if (pid == 0)
		become_part("iblab-linux", argv);
	return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 ? 0 : -1;
}

_Noreturn static void
exec_on_host(char **argv)
{
	const char *host = argv[2];

	close(connect_to_lab());
	if (!host_name_valid(host) || access(text("%s/hosts/%s", lab_dir, host), F_OK) < 0)
		die("no host '%s': 'iblab status' lists them", host);
	if (runs_linux(host))
		become_part("iblab-linux", argv);
	setenv("IBLAB_HOST", host, 1);
	unsetenv("SYSFS_PATH");
	prepend("LD_PRELOAD", find_preload(), ':');
	prepend("ASAN_OPTIONS", "verify_asan_link_order=0", ':');
	/* Valgrind runs one thread at a time, and a poller would starve the model. */
	prepend("VALGRIND_OPTS", "--fair-sched=yes", ' ');
	become(argv + 3);
}

/* The daemon has another current folder, and a silent LID change needs a fresh SA dump. */
static int
pass_on(int argc, char **argv)
{
	int fd = connect_to_lab(), ret = 0;

	if (argc == 1 && strcmp(argv[0], "down") == 0)
		return down(fd);
	if (argc > 1 && strcmp(argv[0], "partitions") == 0)
		argv[1] = absolute(argv[1]);
	/* OpenSM dumps after it has announced a sweep's end, hence two. */
	if (argc == 4 && strcmp(argv[0], "lid") == 0)
		for (int i = 0; i < 2 && ret == 0; i++)
			ret = command(fd, (const char *[]){"sm", "sweep", NULL});
	if (argc > 2 && (strcmp(argv[0], "set") == 0 || strcmp(argv[0], "fault") == 0) &&
	    runs_linux(argv[1])) {
		/* The driver lets go of an adapter while that still answers. */
		if (strcmp(argv[2], "remove") != 0)
			return command(fd, (const char *const *)argv) < 0 ? -1
									  : tell_linux(argv - 1);
		ret = tell_linux(argv - 1);
	}
	return ret < 0 ? ret : command(fd, (const char *const *)argv);
}

int
main(int argc, char **argv)
{
	if (argc < 2)
		usage();
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "help") == 0) {
		const char *help = argc > 2 ? help_topic(argv[2]) : usage_text;

		if (help == NULL)
			usage();
		fputs(help, stdout);
		return 0;
	}
	locate();
	if (strcmp(argv[1], "up") == 0)
		return up(argc - 1, argv + 1) < 0;
	if (strcmp(argv[1], "exec") == 0) {
		if (argc < 4)
			usage();
		exec_on_host(argv);
	}
	if (strcmp(argv[1], "linux") == 0)
		become_part("iblab-linux", argv + 1);
	if (strcmp(argv[1], "kernel") == 0)
		become_part("iblab-linux", argv);
	return pass_on(argc - 1, argv + 1) < 0;
}

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The command line, and the order of the checks. */

#include <arpa/inet.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_eal.h>

#include "doctor.h"
#include "selftest/selftest.h"

#define EXIT_USAGE 2
#define DEFAULT_TIME_LIMIT 55
/* Far more than the slowest SA makes the checks take. */
#define HUNG_SECONDS 240

static const char usage[] =
	"Usage: dpdk-ipoib-doctor [OPTION...]\n"
	"Checks whether net_ipoib can work on this host, and says what to do where it cannot.\n"
	"\n"
	"  --ibdev NAME         the adapter (default: the one that the driver would take)\n"
	"  --port N             its port\n"
	"  --pkey HEX           the partition (default: that in slot 0, or else a usable one)\n"
	"  --self-test[=TEXT]   check in the adapter's loopback what the driver assumes of it;\n"
	"                       with TEXT, only the checks whose name contains that\n"
	"  --time-limit N       seconds for the self-test (default: " RTE_STR(
		DEFAULT_TIME_LIMIT) ")\n"
				    "  --ping IP            reach a peer; IPv4 by ARP alone, unless --source is given\n"
				    "  --source IP          an unused address in the peer's subnet, to ping from\n"
				    "  --json               print JSON\n"
				    "\n"
				    "The exit status is 0 with at most warnings, 1 with a problem, and 2 for wrong usage.\n";

/* Shared with the child processes. */
struct job {
	struct subject subject;
	struct ip_address peer;
	struct ip_address source;
	const char *self_test; /* NULL if not asked for. */
	unsigned int time_limit;
	bool json;
	bool usable;
};

static __rte_noreturn void
refuse(const char *text, const char *expected)
{
	fprintf(stderr, "dpdk-ipoib-doctor: '%s' is not %s; see --help\n", text, expected);
	exit(EXIT_USAGE);
}

static unsigned int
parse_number(const char *text, int base, unsigned long max, const char *expected)
{
	char *end;
	unsigned long value = strtoul(text, &end, base);

	if (*end != '\0' || value == 0 || value > max || value == PKEY_FULL)
		refuse(text, expected);
	return value;
}

static struct ip_address
parse_ip(const char *text)
{
	struct ip_address ip = {.family = strchr(text, ':') != NULL ? AF_INET6 : AF_INET,
				.text = text};

	if (inet_pton(ip.family, text, ip.bytes) != 1)
		refuse(text, "an IP address");
	if (memcmp(ip.bytes, &in6addr_any, sizeof(ip.bytes)) == 0 ||
	    ip.bytes[0] >= (ip.family == AF_INET ? 224 : 0xff))
		refuse(text, "the address of a host");
	return ip;
}

static void
parse_options(int argc, char **argv, struct job *job)
{
	static const struct option known[] = {
		{"ibdev", required_argument, NULL, 'd'},
		{"port", required_argument, NULL, 'p'},
		{"pkey", required_argument, NULL, 'k'},
		{"self-test", optional_argument, NULL, 't'},
		{"time-limit", required_argument, NULL, 'l'},
		{"ping", required_argument, NULL, 'g'},
		{"source", required_argument, NULL, 's'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	struct subject *subject = &job->subject;
	int option;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		const char *value = optarg != NULL ? optarg : "";

		switch (option) {
		case 'd':
			if (strlen(value) >= sizeof(subject->ibdev))
				refuse(value, "as short as an adapter's name");
			snprintf(subject->ibdev, sizeof(subject->ibdev), "%s", value);
			break;
		case 'p':
			subject->port = parse_number(value, 10, 254, "a port number");
			break;
		case 'k':
			subject->pkey =
				parse_number(value, 16, UINT16_MAX, "a P_Key in hexadecimal");
			break;
		case 't':
			job->self_test = value;
			if (!self_test_has(job->self_test))
				refuse(value, "in the name of any check of the self-test");
			break;
		case 'l':
			job->time_limit = parse_number(value, 10, 3600, "1 to 3600 seconds");
			break;
		case 'g':
			job->peer = parse_ip(value);
			break;
		case 's':
			job->source = parse_ip(value);
			break;
		case 'j':
			job->json = true;
			break;
		default:
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
		}
	}
	if (optind < argc)
		refuse(argv[optind], "an option");
	if (job->source.family != 0 && job->source.family != job->peer.family)
		refuse(job->source.text, "of use without a --ping of its IP version");
}

static void
examine(struct job *job)
{
	alarm(HUNG_SECONDS);
	job->usable = check_partition(&job->subject);
	if (!job->usable)
		return;
	check_connected_mode(&job->subject);
	/* With umad the driver asks for paths itself. */
	if (!job->subject.umad)
		check_ibacm();
	alarm(HUNG_SECONDS);
	if (job->peer.family != 0)
		check_peer(&job->subject, &job->peer, &job->source);
}

static void
continue_self_test(struct job *job __rte_unused)
{
	self_test_continue();
}

/* Runs a step in a child process with an EAL of its own. Returns NULL, or how it ended instead. */
static const char *
in_child(void (*step)(struct job *job), struct job *job)
{
	pid_t child = fork();
	int status = 0;

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!port_eal_init())
			exit(EXIT_FAILURE);
		step(job);
		rte_eal_cleanup();
		exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return strerror(errno);
	if (WIFSIGNALED(status))
		return WTERMSIG(status) == SIGALRM ? "it hung" : strsignal(WTERMSIG(status));
	return WEXITSTATUS(status) == EXIT_SUCCESS ? NULL : "DPDK gave up";
}

int
main(int argc, char **argv)
{
	struct job *job = shared_zalloc(sizeof(*job));
	char vdev[200] = "net_ipoib0,";
	const char *fault, *fall_back = "";

	job->time_limit = DEFAULT_TIME_LIMIT;
	parse_options(argc, argv, job);
	/* Whoever started us may ignore it, which would hide how a child has ended. */
	signal(SIGCHLD, SIG_DFL);
	report_init();
	check_versions();
	check_hugepages();
	check_ib_ipoib();
	fault = in_child(examine, job);
	if (fault != NULL && !report_has("dpdk"))
		job->usable = report("driver", VERDICT_PROBLEM,
				     "see the kernel's log, and attach this report to a bug",
				     "the checks did not come to an end: %s", fault);
	if (job->usable && job->self_test != NULL) {
		self_test_begin(&job->subject, job->self_test, job->time_limit);
		while (!self_test_is_over()) {
			fault = in_child(continue_self_test, job);
			if (fault != NULL)
				self_test_interrupted(fault);
		}
		fall_back = self_test_end();
	}
	if (!job->usable || fall_back == NULL)
		return report_print(job->json, NULL);
	port_format_devargs(&job->subject, vdev + strlen(vdev), sizeof(vdev) - strlen(vdev));
	snprintf(vdev + strlen(vdev), sizeof(vdev) - strlen(vdev), "%s", fall_back);
	return report_print(job->json, vdev);
}

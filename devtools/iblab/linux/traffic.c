/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Sends random bytes by TCP or UDP, and has the receiver answer with their length and CRC-32. It
 * runs at both ends, and is in C because one of them is an emulated processor. Single-threaded.
 */

#include <arpa/inet.h>
#include <errno.h>
#include <error.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include "must.h"

#define TIMEOUT_MS 30000
#define REPEAT_MS 200
#define MAX_DATAGRAM 65527
#define DIGEST_SIZE 32

static const char usage[] =
	"usage: iblab-traffic serve [-i INTERFACE] PORT [GROUP...]\n"
	"       iblab-traffic tcp [-i INTERFACE] PORT ADDRESS BYTES\n"
	"       iblab-traffic udp [-i INTERFACE] [-r] PORT ADDRESS BYTES...\n"
	"A sender prints what it sent and what arrived as LENGTH:CRC, and fails if they differ.\n"
	"-r repeats a datagram until it is answered; without it, a loss is a failure.";

static const char *interface;
static bool repeat;
static uint64_t data[65536 / sizeof(uint64_t)];

static void
set_option(int fd, int level, int name, int value)
{
	must(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

static uint64_t
parse_size(const char *text, uint64_t max)
{
	char *end;
	uint64_t size = strtoull(text, &end, 10);

	if (end == text || *end != '\0' || size > max)
		error(2, 0, "'%s' is not a size from 0 to %" PRIu64, text, max);
	return size;
}

static struct addrinfo *
parse_address(const char *address, const char *port)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV}, *found;
	int err = getaddrinfo(address, port, &hints, &found);

	if (err != 0)
		error(2, 0, "%s port %s: %s", address, port, gai_strerror(err));
	return found;
}

static int
open_socket(int family, int type)
{
	int fd = must(socket(family, type, 0), "socket");
	struct timeval timeout = {.tv_sec = TIMEOUT_MS / 1000};

	must(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)), "setsockopt");
	must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)), "setsockopt");
	if (interface != NULL)
		must(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, strlen(interface)),
		     interface);
	return fd;
}

/* Xorshift: the kernel's generator is slow under emulation. */
static void
fill(size_t length)
{
	static uint64_t state;

	while (state == 0)
		must(getrandom(&state, sizeof(state), GRND_INSECURE), "getrandom");
	for (size_t i = 0; i * sizeof(*data) < length; i++) {
		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
		data[i] = state;
	}
}

static int
format_digest(char *digest, uint64_t length, unsigned long crc)
{
	return snprintf(digest, DIGEST_SIZE, "%" PRIu64 ":%08lx", length, crc);
}

static void
answer_stream(int fd)
{
	char digest[DIGEST_SIZE];
	unsigned long crc = 0;
	uint64_t length = 0;
	int got;

	while ((got = must(read(fd, data, sizeof(data)), "receiving")) > 0) {
		crc = crc32(crc, (void *)data, got);
		length += got;
	}
	must(write(fd, digest, format_digest(digest, length, crc)), "answering");
}

static void
answer_datagram(int fd)
{
	struct sockaddr_storage from;
	socklen_t size = sizeof(from);
	char digest[DIGEST_SIZE];
	/* It can fail after poll, because the kernel verifies the checksum only now. */
	ssize_t got = recvfrom(fd, data, sizeof(data), MSG_DONTWAIT, (void *)&from, &size);

	if (got >= 0 && sendto(fd, digest, format_digest(digest, got, crc32(0, (void *)data, got)),
			       0, (void *)&from, size) < 0)
		error(0, errno, "answering");
}

static int
open_server(int type, const char *port)
{
	struct addrinfo *any = parse_address("::", port);
	int fd = open_socket(AF_INET6, type);

	set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	must(bind(fd, any->ai_addr, any->ai_addrlen), "bind");
	freeaddrinfo(any);
	return fd;
}

static void
join(int fd, const char *group)
{
	struct group_req request = {.gr_interface = interface ? if_nametoindex(interface) : 0};
	struct addrinfo *address = parse_address(group, "0");

	memcpy(&request.gr_group, address->ai_addr, address->ai_addrlen);
	must(setsockopt(fd, address->ai_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
			MCAST_JOIN_GROUP, &request, sizeof(request)),
	     group);
	freeaddrinfo(address);
}

static _Noreturn void
serve(const char *port, char **groups)
{
	int stream = open_server(SOCK_STREAM, port), datagram = open_server(SOCK_DGRAM, port);
	struct pollfd fds[] = {{stream, POLLIN, 0}, {datagram, POLLIN, 0}};

	/* On an IPv6 socket it is off, which would keep out the IPv4 all-hosts group. */
	set_option(datagram, IPPROTO_IP, IP_MULTICAST_ALL, 1);
	must(listen(stream, SOMAXCONN), "listen");
	for (; *groups != NULL; groups++)
		join(datagram, *groups);
	signal(SIGCHLD, SIG_IGN);
	puts("ready");
	fflush(stdout);
	for (;;) {
		must(poll(fds, 2, -1), "poll");
		if (fds[0].revents != 0) {
			int fd = must(accept(stream, NULL, NULL), "accept");

			if (must(fork(), "fork") == 0) {
				close(stream);
				close(datagram);
				answer_stream(fd);
				_exit(EXIT_SUCCESS);
			}
			close(fd);
		}
		if (fds[1].revents != 0)
			answer_datagram(datagram);
	}
}

static bool
report(const char *sent, const char *arrived)
{
	printf("sent %s arrived %s\n", sent, arrived[0] != '\0' ? arrived : "nothing");
	return strcmp(sent, arrived) == 0;
}

static bool
send_stream(const struct addrinfo *to, uint64_t length)
{
	char sent[DIGEST_SIZE], arrived[DIGEST_SIZE] = "";
	int fd = open_socket(to->ai_family, SOCK_STREAM);
	unsigned long crc = 0;

	must(connect(fd, to->ai_addr, to->ai_addrlen), "connecting");
	for (uint64_t left = length; left > 0;) {
		size_t size = left < sizeof(data) ? left : sizeof(data);
		int done;

		fill(size);
		done = must(send(fd, data, size, MSG_NOSIGNAL), "sending");
		crc = crc32(crc, (void *)data, done);
		left -= done;
	}
	must(shutdown(fd, SHUT_WR), "shutdown");
	must(recv(fd, arrived, sizeof(arrived) - 1, MSG_WAITALL), "awaiting the answer");
	close(fd);
	format_digest(sent, length, crc);
	return report(sent, arrived);
}

/* A socket for each datagram, so that a late second answer is not taken for the next one's. */
static bool
send_datagram(const struct addrinfo *to, size_t length)
{
	struct pollfd answer = {.fd = open_socket(to->ai_family, SOCK_DGRAM), .events = POLLIN};
	char sent[DIGEST_SIZE], arrived[DIGEST_SIZE] = "";
	int patience = repeat ? REPEAT_MS : TIMEOUT_MS;

	set_option(answer.fd, SOL_SOCKET, SO_BROADCAST, 1);
	set_option(answer.fd, IPPROTO_IP, IP_MULTICAST_LOOP, 0);
	if (to->ai_family == AF_INET6)
		set_option(answer.fd, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0);
	fill(length);
	for (int waited = 0; waited < TIMEOUT_MS; waited += patience) {
		must(sendto(answer.fd, data, length, 0, to->ai_addr, to->ai_addrlen), "sending");
		if (must(poll(&answer, 1, patience), "poll") > 0) {
			must(recv(answer.fd, arrived, sizeof(arrived) - 1, 0), "the answer");
			break;
		}
	}
	close(answer.fd);
	format_digest(sent, length, crc32(0, (void *)data, length));
	return report(sent, arrived);
}

static bool
send_all(bool stream, const char *port, const char *address, char **sizes)
{
	struct addrinfo *to = parse_address(address, port);
	bool intact = true;

	for (; intact && *sizes != NULL; sizes++)
		intact = stream ? send_stream(to, parse_size(*sizes, INT64_MAX))
				: send_datagram(to, parse_size(*sizes, MAX_DATAGRAM));
	freeaddrinfo(to);
	return intact;
}

int
main(int argc, char **argv)
{
	int option;

	while ((option = getopt(argc, argv, "i:r")) == 'i' || option == 'r') {
		if (option == 'i')
			interface = optarg;
		else
			repeat = true;
	}
	argc -= optind;
	argv += optind;
	if (option == -1 && argc >= 2 && strcmp(argv[0], "serve") == 0)
		serve(argv[1], argv + 2);
	if (option == -1 && argc >= 4 &&
	    (strcmp(argv[0], "tcp") == 0 || strcmp(argv[0], "udp") == 0))
		return !send_all(strcmp(argv[0], "tcp") == 0, argv[1], argv[2], argv + 3);
	fprintf(stderr, "%s\n", usage);
	return 2;
}

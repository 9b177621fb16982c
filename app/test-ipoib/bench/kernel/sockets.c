/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * ipoib-bench-sockets JOB ADDRESS: sends or receives through Linux's sockets until it is ended,
 * each in the cheapest ordinary way. loop.c does the same with the driver.
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PORT 9
#define BATCH 64
#define PAYLOAD 22 /* of a 64-byte Ethernet frame */
#define CHUNK (1 << 20)
#define SOCKET_BUFFER (16 << 20)

static struct sockaddr_in address = {.sin_family = AF_INET};

static long
must(long result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

/* ENETDOWN is how a full ring refuses a packet, if the interface has no queue. */
static void
must_move(long result, const char *what)
{
	if (result < 0 && errno != ENETDOWN && errno != EAGAIN)
		err(EXIT_FAILURE, "%s", what);
}

static int
open_socket(int type, bool server)
{
	int fd = (int)must(socket(AF_INET, type, 0), "socket");

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (server && type == SOCK_DGRAM)
		must(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){SOCKET_BUFFER}, sizeof(int)),
		     "socket buffer");
	if (server)
		must(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	else
		must(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
	if (server && type == SOCK_STREAM)
		must(listen(fd, 1), "listen");
	puts("ready");
	fflush(stdout);
	return fd;
}

/* With TRAINS, the datagrams of a flow go through the stack 64 at a time (UDP GSO and GRO). */
static void
move_datagrams(bool sending, bool trains)
{
	static char data[BATCH][BATCH * PAYLOAD];
	int fd = open_socket(SOCK_DGRAM, !sending);
	struct mmsghdr messages[BATCH];
	struct iovec parts[BATCH];

	if (trains)
		must(setsockopt(fd, SOL_UDP, sending ? UDP_SEGMENT : UDP_GRO,
				&(int){sending ? PAYLOAD : 1}, sizeof(int)),
		     "UDP offload");
	for (int i = 0; i < BATCH; i++) {
		parts[i] = (struct iovec){data[i], trains ? sizeof(data[i]) : PAYLOAD};
		messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
	}
	for (;;)
		must_move(sending ? sendmmsg(fd, messages, trains ? 4 : BATCH, 0)
				  : recvmmsg(fd, messages, BATCH, MSG_WAITFORONE, NULL),
			  "datagrams");
}

/* Neither of these copies the payload. */
static void
send_stream(void)
{
	static char payload[CHUNK];
	int fd = open_socket(SOCK_STREAM, false);

	memset(payload, 1, sizeof(payload));
	must(setsockopt(fd, SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)), "zero copy");
	for (;;) {
		must_move(send(fd, payload, sizeof(payload), MSG_ZEROCOPY), "send");
		must_move(recvmsg(fd, &(struct msghdr){0}, MSG_ERRQUEUE | MSG_DONTWAIT), "notices");
	}
}

static void
receive_stream(void)
{
	int fd = (int)must(accept(open_socket(SOCK_STREAM, true), NULL, NULL), "accept");

	while (must(recv(fd, NULL, CHUNK, MSG_TRUNC | MSG_WAITALL), "recv") > 0)
		;
}

int
main(int argc, char **argv)
{
	if (argc != 3 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
		errx(EXIT_FAILURE, "give {send,receive}-{udp,trains,tcp} and an IPv4 address");
	address.sin_port = htons(PORT);
	if (strcmp(argv[1], "send-tcp") == 0)
		send_stream();
	else if (strcmp(argv[1], "receive-tcp") == 0)
		receive_stream();
	else
		move_datagrams(argv[1][0] == 's', strstr(argv[1], "trains") != NULL);
	return 0;
}

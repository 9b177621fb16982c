/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Device arguments. */

#ifndef IPOIB_ARGS_H
#define IPOIB_ARGS_H

#include "mad/sa.h"
#include "ring/hca.h"
#include "wire/wire.h"

#define IPOIB_MAX_IP_ARGS 32
#define IPOIB_MAX_PEER_ARGS 32

/*
 * inline= counts the bytes of an Ethernet frame, ten more than the adapter sends. A UD WQE has 64
 * bytes of control and address, and 4 for the inline length: 134 fills three 64-byte blocks to
 * the last byte, and takes in any bare TCP acknowledgement. Two blocks hold a frame of 70.
 */
#define IPOIB_DEFAULT_INLINE 134
#define IPOIB_MAX_INLINE 950

#define IPOIB_ARGS_USAGE                                                                           \
	"ibdev=<name> port=<1-254> pkey=<hex> mac=<mac> ip=<address> peer=<mac>@<address> "        \
	"l2=ether|native mode=datagram|connected datapath=auto|direct|verbs "                      \
	"control=auto|umad|rdmacm rx_spread=flow|peer copybreak=<bytes> inline=<bytes> "           \
	"max_peers=<count> max_connections=<count> connection_idle=<seconds> "                     \
	"connection_depth=<count> path_refresh=<seconds>"

struct ipoib_args {
	char ibdev[IBV_SYSFS_NAME_MAX];
	uint32_t port;	    /* 0 for any. */
	uint32_t pkey;	    /* 0 for the one in slot 0. */
	uint32_t native;    /* l2= */
	uint32_t connected; /* mode= */
	uint32_t datapath;  /* enum ipoib_datapath */
	uint32_t control;   /* enum ipoib_control */
	uint32_t spread_peers;
	uint32_t copybreak;
	uint32_t max_inline;
	uint32_t max_peers;
	uint32_t max_connections;
	uint32_t connection_idle;
	uint32_t connection_depth; /* 0 for the datapath's default. */
	uint32_t path_refresh;
	struct rte_ether_addr mac; /* Zero for a derived one. */
	unsigned int nb_ips;
	unsigned int nb_peers;
	struct ipoib_ip ips[IPOIB_MAX_IP_ARGS];
	struct {
		struct rte_ether_addr mac;
		struct ipoib_ip ip;
	} peers[IPOIB_MAX_PEER_ARGS];
};

/* The longest IPoIB message that is inlined. */
static inline uint32_t
ipoib_args_inline_len(const struct ipoib_args *args)
{
	const uint32_t dropped = RTE_ETHER_HDR_LEN - IPOIB_HDR_LEN;

	return RTE_MAX(args->max_inline, dropped) - dropped;
}

/* text may be NULL. A mistake is logged with what was expected. */
int ipoib_args_parse(const char *text, struct ipoib_args *args);

#endif /* IPOIB_ARGS_H */

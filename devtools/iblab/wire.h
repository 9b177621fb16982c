/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The frames between an adapter and the lab's switch. A forger connects to the stream socket
 * $IBLAB_DIR/wire and starts with FORGE.
 *
 * A frame is one whole message. The daemon does not segment, except in the capture.
 */

#ifndef IBLAB_WIRE_H
#define IBLAB_WIRE_H

#include <linux/types.h>

#define IBLAB_WIRE_SOCKET "wire"
#define IBLAB_PKEYS 16
#define IBLAB_MTU 4096
#define IBLAB_MAX_MESSAGE (1 << 18)
#define IBLAB_MULTICAST_QPN 0xffffff

/*
 * Forged peers: the daemon answers a path query for the GID fe80::f0f0:f0f0:XXXX:LLLL with the
 * LID LLLL, and gives the forger what is sent to a LID that no port has.
 */
#define IBLAB_FORGED_GUID_HIGH 0xf0f0f0f0

enum iblab_frame_type {
	IBLAB_FRAME_UD = 1,
	IBLAB_FRAME_RC,	  /* psn: of the first packet; code: path MTU, 1 (256) to 5 (4096) */
	IBLAB_FRAME_ACK,  /* code: enum iblab_ack; LIDs, QPNs and GIDs are the RC's, swapped */
	IBLAB_FRAME_PORT, /* to the adapter; payload: struct iblab_port_frame */
	IBLAB_FRAME_REFUSED = 7, /* to a forger; payload: the reason, as text */
	IBLAB_FRAME_FORGE,	 /* the socket may send packets from any address */
	IBLAB_FRAME_SYNC,	 /* comes back once every frame before it has been forwarded */
	IBLAB_FRAME_FAULT,	 /* to the adapter; code: enum iblab_fault */
};

/*
 * Every RC frame gets exactly one ACK frame. Its psn is that of the message's last packet: a
 * message takes max(1, ceil(length / path MTU)) numbers. An adapter without retransmission may
 * fail the send on any code but OK.
 */
enum iblab_ack {
	IBLAB_ACK_OK,
	IBLAB_ACK_SILENCE,  /* dropped: no route, no such QP, wrong state, P_Key or PSN */
	IBLAB_ACK_RNR,	    /* no receive posted; imm: the responder's RNR timer code */
	IBLAB_ACK_TOO_LONG, /* invalid request */
	IBLAB_ACK_FAILED,   /* remote operation error */
};

#define IBLAB_FLAG_GRH 0x01
#define IBLAB_FLAG_IMMEDIATE 0x02
#define IBLAB_FLAG_SOLICITED 0x04

struct iblab_grh {
	__be32 version_class_flow;
	__be16 payload_length; /* the daemon fills this in, and next_header */
	__u8 next_header;
	__u8 hop_limit;
	__u8 sgid[16];
	__u8 dgid[16];
};

/* On a stream socket each frame follows its length (header and payload), 32 bits, big-endian. */
struct iblab_frame {
	__u8 type;
	__u8 flags;
	__u8 sl;
	__u8 code;
	__be16 dlid;
	__be16 slid; /* the daemon fills this in */
	__be16 pkey; /* the table's value, membership bit included */
	__be16 reserved;
	__be32 dqpn;
	__be32 sqpn; /* on RC too */
	__be32 qkey;
	__be32 psn;
	__be32 imm;
	struct iblab_grh grh; /* meaningful with IBLAB_FLAG_GRH */
};

/* Bits of iblab_port_frame.events; the bit numbers are those of enum ib_event_type. */
#define IBLAB_EVENT_PORT_ACTIVE (1u << 9)
#define IBLAB_EVENT_PORT_ERR (1u << 10)
#define IBLAB_EVENT_LID_CHANGE (1u << 11)
#define IBLAB_EVENT_PKEY_CHANGE (1u << 12)
#define IBLAB_EVENT_CLIENT_REREGISTER (1u << 17)

struct iblab_port_frame {
	__u8 gid[16];  /* its lower half is the port GUID and the node GUID; it never changes */
	__be32 events; /* to raise once the rest has been applied */
	__be16 lid;
	__be16 sm_lid;
	__u8 state;	 /* 1 down, 2 init, 3 armed, 4 active */
	__u8 phys_state; /* 2 polling, 5 link up */
	__u8 mtu;	 /* 1 (256) to 5 (4096) */
	__u8 sm_sl;
	__u8 subnet_timeout;
	__u8 reserved[3];
	__be16 pkeys[IBLAB_PKEYS];
};

_Static_assert(sizeof(struct iblab_frame) == 72, "frame header");
_Static_assert(sizeof(struct iblab_port_frame) == 64, "port frame");

#endif /* IBLAB_WIRE_H */

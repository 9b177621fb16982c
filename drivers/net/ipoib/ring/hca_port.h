/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The choice of an adapter port and of its P_Keys, and its speed. Any thread.
 *
 * dpdk-ipoib-doctor is built with this file too, so that its advice follows from the driver's
 * choices. It therefore needs nothing but verbs, and logs nothing.
 */

#ifndef IPOIB_RING_HCA_PORT_H
#define IPOIB_RING_HCA_PORT_H

#include <errno.h>
#include <stdbool.h>

#include <infiniband/verbs.h>

/* How well a port suits, worst first. Below IPOIB_FIT_INACTIVE it cannot be used. */
enum ipoib_fit {
	IPOIB_FIT_NO_DEVICE,
	IPOIB_FIT_NO_PORT,
	IPOIB_FIT_ETHERNET,
	IPOIB_FIT_FAILED, /* The adapter does not answer. */
	IPOIB_FIT_DENIED, /* Its device file is missing or forbidden. */
	IPOIB_FIT_INACTIVE,
	IPOIB_FIT_NO_PKEY, /* Active, but not in the partition that was asked for. */
	IPOIB_FIT_ACTIVE,
};

struct ipoib_port_choice {
	enum ipoib_fit fit;
	struct ibv_device *device;
	uint8_t port;
	int error; /* An errno, with IPOIB_FIT_FAILED and IPOIB_FIT_DENIED. */
};

/* An entry of a port's P_Key table. */
struct ipoib_pkey_slot {
	uint16_t pkey; /* 0 if the table lacks the partition. */
	uint16_t index;
};

struct ipoib_pkeys {
	struct ipoib_pkey_slot data; /* Of the port's partition. */
	struct ipoib_pkey_slot sa;   /* Of the default partition, which SA requests use. */
};

/*
 * Takes the first port that fits best. An empty name, or a port or P_Key of 0, stands for any.
 * devices may be NULL.
 */
struct ipoib_port_choice ipoib_port_choose(struct ibv_device **devices, const char *name,
					   uint8_t port, uint16_t pkey);

/* What an error in opening or querying an adapter says of it. */
static inline enum ipoib_fit
ipoib_fit_of_error(int error)
{
	return error == EACCES || error == EPERM || error == ENOENT ? IPOIB_FIT_DENIED
								    : IPOIB_FIT_FAILED;
}

/*
 * Finds the partition wanted, or with 0 the one in slot 0. keys holds the last result, or zeroes,
 * and changed says whether the table may have changed since. On mlx5 every entry that is read
 * costs a firmware command, so no more are read than can alter the result.
 */
int ipoib_pkeys_update(struct ibv_context *context, uint8_t port, const struct ibv_port_attr *attr,
		       uint16_t wanted, bool changed, struct ipoib_pkeys *keys);

/* In Mb/s, or UINT32_MAX, which is ethdev's unknown speed. */
uint32_t ipoib_port_speed(const struct ibv_port_attr *attr);

/* The errno of a verbs call that returned NULL, as a negative number. */
static inline int
ipoib_errno(void)
{
	int error = errno;

	return error > 0 ? -error : -EIO;
}

#endif /* IPOIB_RING_HCA_PORT_H */

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Takes any text for device arguments. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ipoib_args.h"
#include "util/log.h"

#define CHECK(condition) ((condition) ? (void)0 : abort())

/* No such type is registered, so nothing is printed. */
int ipoib_logtype = -1;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct ipoib_args args;
	int ret = ipoib_args_parse(text, &args);

	free(text);
	CHECK(ret == 0 || ret == -EINVAL);
	if (ret != 0)
		return 0;
	CHECK(memchr(args.ibdev, '\0', sizeof(args.ibdev)) != NULL);
	CHECK(args.port <= UINT8_MAX && args.pkey <= UINT16_MAX && args.pkey != IPOIB_PKEY_FULL);
	CHECK(args.max_inline <= IPOIB_MAX_INLINE && args.max_peers > 0 && args.path_refresh > 0);
	CHECK(!rte_is_multicast_ether_addr(&args.mac));
	for (unsigned int i = 0; i < args.nb_ips; i++)
		CHECK(ipoib_ip_is_unicast(&args.ips[i]));
	for (unsigned int i = 0; i < args.nb_peers; i++)
		CHECK(rte_is_valid_assigned_ether_addr(&args.peers[i].mac));
	return 0;
}

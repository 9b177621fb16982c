/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* No virtual device offers MBUF_FAST_FREE, so one is made to look as if it had been given it. */

#include <ethdev_driver.h>

#include "agent.h"

AGENT_COMMAND(claim_fast_free)
{
	rte_eth_devices[arg_port()].data->dev_conf.txmode.offloads =
		arg_int("on", 0) ? RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE : 0;
	return 0;
}

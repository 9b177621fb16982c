/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Builds IGMP and MLD queries. Any thread. */

#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <netinet/ip.h>

#include "wire/inet.h"

#define RESPONSE_MS 1000
#define ROBUSTNESS 2
#define INTERVAL_S 125

/* What follows the group in an IGMPv3 or MLDv2 query: no sources. Older hosts ignore it. */
static const uint8_t tail[] = {ROBUSTNESS, INTERVAL_S, 0, 0};

static uint32_t
build_igmp(const struct ipoib_ip *group, uint8_t *out)
{
	static const uint8_t router_alert[] = {IPOPT_RA, 4, 0, 0};
	const uint32_t offset = IPOIB_IPV4_LEN + sizeof(router_alert);
	struct igmp igmp = {.igmp_type = IGMP_MEMBERSHIP_QUERY, .igmp_code = RESPONSE_MS / 100};
	const struct rte_ipv4_hdr ip = {
		.version_ihl = IPVERSION << 4 | offset / 4,
		.type_of_service = IPTOS_PREC_INTERNETCONTROL,
		.time_to_live = 1,
		.next_proto_id = IPPROTO_IGMP,
	};

	memcpy(&igmp.igmp_group, &group->bytes[12], sizeof(igmp.igmp_group));
	memcpy(out, &ip, sizeof(ip));
	memcpy(IPOIB_FIELD(out, rte_ipv4_hdr, dst_addr), &igmp.igmp_group, sizeof(igmp.igmp_group));
	memcpy(out + sizeof(ip), router_alert, sizeof(router_alert));
	memcpy(out + offset, &igmp, sizeof(igmp));
	memcpy(out + offset + sizeof(igmp), tail, sizeof(tail));
	ipoib_inet_seal(out, offset, offset + sizeof(igmp) + sizeof(tail), IPPROTO_IGMP);
	return offset + sizeof(igmp) + sizeof(tail);
}

static uint32_t
build_mld(const struct ipoib_ip *group, uint8_t *out)
{
	static const uint8_t router_alert[] = {IPPROTO_ICMPV6, 0, IP6OPT_ROUTER_ALERT, 2, 0, 0,
					       IP6OPT_PADN,    0};
	const uint32_t offset = IPOIB_IPV6_LEN + sizeof(router_alert);
	struct mld_hdr mld = {0};

	mld.mld_type = MLD_LISTENER_QUERY;
	mld.mld_maxdelay = RTE_BE16(RESPONSE_MS);
	memcpy(&mld.mld_addr, group, sizeof(*group));
	ipoib_inet_icmp_begin(out, false, &IPOIB_QUERIER, group);
	*IPOIB_FIELD(out, ip6_hdr, ip6_nxt) = IPPROTO_HOPOPTS;
	*IPOIB_FIELD(out, ip6_hdr, ip6_hlim) = 1;
	memcpy(out + IPOIB_IPV6_LEN, router_alert, sizeof(router_alert));
	memcpy(out + offset, &mld, sizeof(mld));
	memcpy(out + offset + sizeof(mld), tail, sizeof(tail));
	ipoib_inet_seal(out, offset, IPOIB_QUERY_LEN, IPPROTO_ICMPV6);
	return IPOIB_QUERY_LEN;
}

uint32_t
ipoib_query_build(const struct ipoib_ip *group, uint8_t out[IPOIB_QUERY_LEN])
{
	return ipoib_ip_is_v4(group) ? build_igmp(group, out) : build_mld(group, out);
}

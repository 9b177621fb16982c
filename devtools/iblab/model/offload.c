/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IPoIB's stateless offloads: checksums and segmentation. No IPv6 extension headers. */

#include <netinet/in.h>
#include <string.h>

#include "bytes.h"
#include "model.h"

#define IPOIB_HEADER 4
#define TYPE_IPV4 0x0800
#define TYPE_IPV6 0x86dd
#define IPV4_HEADER 20
#define IPV6_HEADER 40
#define TCP_HEADER 20
#define UDP_HEADER 8
#define TCP_LAST_ONLY 0x09  /* FIN and PSH */
#define TCP_FIRST_ONLY 0x80 /* CWR */
/* Offsets in a CQE. */
#define CQE_CHECKSUM 20
#define CQE_GOOD_LAYERS 28
#define CQE_HEADER_TYPES 29

static unsigned int
ipv4_header_size(const uint8_t *ip)
{
	return (ip[0] & 15) * 4;
}

struct headers
offload_parse(const uint8_t *data, size_t length)
{
	uint8_t *ip = (uint8_t *)data + IPOIB_HEADER;
	struct headers h = {0};
	size_t header, total;
	bool fragment = false;

	if (length >= IPOIB_HEADER + IPV4_HEADER && get16(data) == TYPE_IPV4 &&
	    length >= IPOIB_HEADER + ipv4_header_size(ip)) {
		h = (struct headers){ip, ip + 12, .version = 4, .protocol = ip[9],
				     .address_size = 4};
		header = ipv4_header_size(ip);
		total = get16(ip + 2);
		fragment = get16(ip + 6) & 0x3fff;
	} else if (length >= IPOIB_HEADER + IPV6_HEADER && get16(data) == TYPE_IPV6) {
		h = (struct headers){ip, ip + 8, .version = 6, .protocol = ip[6],
				     .address_size = 16};
		header = IPV6_HEADER;
		total = header + get16(ip + 4);
	} else {
		return h;
	}
	if (!fragment && total <= length - IPOIB_HEADER &&
	    (h.protocol == IPPROTO_TCP || h.protocol == IPPROTO_UDP) &&
	    total >= header + (h.protocol == IPPROTO_TCP ? TCP_HEADER : UDP_HEADER)) {
		h.l4 = ip + header;
		h.l4_length = total - header;
	}
	return h;
}

static uint16_t
sum(const uint8_t *data, size_t length, uint32_t total)
{
	for (size_t i = 0; i + 1 < length; i += 2)
		total += get16(data + i);
	if (length % 2)
		total += data[length - 1] << 8;
	while (total >> 16)
		total = (total & 0xffff) + (total >> 16);
	return total;
}

static uint16_t
l4_sum(const struct headers *h)
{
	return sum(h->l4, h->l4_length,
		   sum(h->addresses, 2 * (size_t)h->address_size, h->protocol + h->l4_length));
}

static void
send_summed(struct hca *hca, const struct qp *qp, const struct iblab_frame *frame, uint8_t flags,
	    uint8_t *data, size_t length)
{
	struct headers h = offload_parse(data, length);

	if ((flags & MLX5_ETH_WQE_L3_CSUM) && h.version == 4) {
		put16(h.ip + 10, 0);
		put16(h.ip + 10, ~sum(h.ip, ipv4_header_size(h.ip), 0));
	}
	if ((flags & MLX5_ETH_WQE_L4_CSUM) && h.l4 != NULL) {
		uint8_t *field = h.l4 + (h.protocol == IPPROTO_TCP ? 16 : 6);
		uint16_t value;

		put16(field, 0);
		value = ~l4_sum(&h);
		put16(field, value == 0 && h.protocol == IPPROTO_UDP ? 0xffff : value);
	}
	stream_put(&hca->stream, &(struct packet){*frame, data, length});
	QP_COUNT(qp, tx_packets);
	QP_ADD(qp, tx_bytes, length);
}

const char *
offload_send(struct hca *hca, const struct qp *qp, const struct iblab_frame *frame,
	     const struct mlx5_wqe_eth_seg *asked, uint8_t *data, size_t length)
{
	size_t headers = be16toh(asked->inline_hdr_sz), mss = be16toh(asked->mss);
	uint8_t segment[IBLAB_MTU];

	if (mss == 0) {
		send_summed(hca, qp, frame, asked->cs_flags, data, length);
		return NULL;
	}
	if (headers < IPOIB_HEADER + IPV4_HEADER || headers + mss > sizeof(segment))
		return "its segments have no headers, or are longer than the MTU";
	QP_COUNT(qp, segmented_sends);
	for (size_t done = 0; headers + done < length; done += mss) {
		size_t size = headers + done + mss < length ? headers + mss : length - done;
		uint8_t *ip = segment + IPOIB_HEADER;
		struct headers h;

		memcpy(segment, data, headers);
		memcpy(segment + headers, data + headers + done, size - headers);
		if (get16(segment) == TYPE_IPV4) {
			put16(ip + 2, size - IPOIB_HEADER);
			put16(ip + 4, get16(ip + 4) + done / mss);
		} else {
			put16(ip + 4, size - IPOIB_HEADER - IPV6_HEADER);
		}
		h = offload_parse(segment, size);
		if (h.l4 == NULL)
			return "only TCP and UDP can be segmented";
		if (h.protocol == IPPROTO_UDP) {
			put16(h.l4 + 4, h.l4_length);
		} else {
			put32(h.l4 + 4, get32(h.l4 + 4) + done);
			h.l4[13] &= ~((done + size < length ? TCP_LAST_ONLY : 0) |
				      (done != 0 ? TCP_FIRST_ONLY : 0));
		}
		send_summed(hca, qp, frame, asked->cs_flags, segment, size);
	}
	return NULL;
}

void
offload_describe(const struct packet *packet, struct mlx5_cqe64 *cqe)
{
	struct headers h = offload_parse(packet->payload, packet->length);
	uint8_t *bytes = (uint8_t *)cqe;

	if (packet->length >= IPOIB_HEADER)
		put16(bytes + CQE_CHECKSUM,
		      sum(packet->payload + IPOIB_HEADER, packet->length - IPOIB_HEADER, 0));
	bytes[CQE_GOOD_LAYERS] = MLX5_CQE_L2_OK;
	if (h.version == 0)
		return;
	if (h.version == 6 || sum(h.ip, ipv4_header_size(h.ip), 0) == 0xffff)
		bytes[CQE_GOOD_LAYERS] |= MLX5_CQE_L3_OK;
	bytes[CQE_HEADER_TYPES] =
		(h.version == 4 ? MLX5_CQE_L3_HDR_TYPE_IPV4 : MLX5_CQE_L3_HDR_TYPE_IPV6) << 2;
	if (h.l4 == NULL)
		return;
	if (l4_sum(&h) == 0xffff)
		bytes[CQE_GOOD_LAYERS] |= MLX5_CQE_L4_OK;
	bytes[CQE_HEADER_TYPES] |= (h.protocol == IPPROTO_TCP ? 1 : 2) << 4;
}

/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Suite ipoib_cm_autotest: the CM's messages and state machine, with no device. */

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cm_test.h"

/* What Linux sent, without the zeros at the end. */
/* 05-cm.erf.pcap, frame 3 */
static const char linux_req[] =
	"0107020300000000000000037fd0d8fd0010000000000000fdd8d07f000000001000000000000248"
	"000202000000000100000000000000000001490400000000000000a0000000a0ffff40f800020003"
	"fe800000000000000002020000000001fe8000000000000000020200000000020000000300000898"
	"00000000000000000000000000000000000000000000000000000000000000000000000000000000"
	"00000000000001480000fff4";
/* 05-cm.erf.pcap, frame 4 */
static const char linux_rep[] =
	"0107020300000000000000037fd0d8fd0013000000000000fcd8d07ffdd8d07f0000000000024900"
	"0000000058dd5c00000078100002020000000002000002480000fff4";
/* 05-cm.erf.pcap, frame 6 */
static const char linux_rtu[] = "0107020300000000000000037fd0d8fd0014000000000000fdd8d07ffcd8d07f";
/* 12-cm-errors.erf.pcap, frame 23 */
static const char linux_rej[] =
	"010702030000000000000003e025f98800120000000000000000000088f925e000000008";
/* 12-cm-errors.erf.pcap, frame 45 */
static const char linux_dreq[] =
	"010702030000000000000006e025f98d00150000000000008df925e08cf925e000014d";
/* 12-cm-errors.erf.pcap, frame 46 */
static const char linux_drep[] = "010702030000000000000006e025f98d00160000000000008cf925e08df925e0";

static struct umad_packet
from_hex(const char *hex)
{
	struct umad_packet mad = {0};

	for (size_t i = 0; hex[2 * i] != '\0'; i++)
		((uint8_t *)&mad)[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
	return mad;
}

static struct ipoib_cm_msg
captured(const char *hex)
{
	struct umad_packet mad = from_hex(hex);
	struct ipoib_cm_msg msg = {0};

	ipoib_cm_msg_decode(&mad, sizeof(mad), &msg);
	return msg;
}

static void
lose_everything_for(unsigned int ms)
{
	for (uint64_t until = ipoib_now() + ms; net_tick(until);)
		net.count = 0;
}

static int
test_captured_messages_are_encoded_to_the_same_bytes(void)
{
	const char *all[] = {linux_req, linux_rep, linux_rtu, linux_rej, linux_dreq, linux_drep};

	for (unsigned int i = 0; i < RTE_DIM(all); i++) {
		struct umad_packet theirs = from_hex(all[i]), ours;
		struct ipoib_cm_msg msg;

		ASSERT_EQ(ipoib_cm_msg_decode(&theirs, sizeof(theirs), &msg), 0);
		ipoib_cm_msg_encode(&msg, &ours);
		TEST_ASSERT_BUFFERS_ARE_EQUAL(&ours, &theirs, sizeof(ours), "message %u", i);
	}
	ASSERT_EQ(captured(linux_rej).reason, IPOIB_CM_REJ_INVALID_SERVICE);
	ASSERT_EQ(captured(linux_dreq).qpn, 0x14d);
	return TEST_SUCCESS;
}

static int
test_linux_request_is_accepted_with_a_reply_like_its_own(void)
{
	struct umad_packet req = from_hex(linux_req), theirs = from_hex(linux_rep), ours;
	struct ipoib_cm_msg rep, rtu = captured(linux_rtu);
	const struct ipoib_cm_link *link = &net.b.conns[0].link;

	node_receive(&net.b, &req, sizeof(req));
	ASSERT_EQ(net.b.count, 1);
	ASSERT_TRUE(link->remote_qpn == 0x149 && link->remote_ud_qpn == 0x148);
	ASSERT_TRUE(link->path.dlid == 2 && link->path.mtu == IBV_MTU_2048);
	ASSERT_TRUE(link->path.rate == IBV_RATE_10_GBPS && link->path.hop_limit == 0);
	ASSERT_TRUE(link->ack_timeout == 19 && link->remote_receive_size == 65524);
	rep = net_take_msg();
	ASSERT_EQ(rep.psn, link->receive_psn);
	rtu.remote_id = rep.local_id;
	/* Apart from the random fields, we differ only in granting RNR retries. */
	rep.local_id = captured(linux_rep).local_id;
	rep.psn = captured(linux_rep).psn;
	rep.rnr_retries = 0;
	ipoib_cm_msg_encode(&rep, &ours);
	TEST_ASSERT_BUFFERS_ARE_EQUAL(&ours, &theirs, sizeof(ours), "REP");
	node_receive_msg(&net.b, &rtu);
	net_run(FOREVER_MS);
	ASSERT_TRUE(net.sent[UMAD_CM_ATTR_REP] == 1 && node_open_conns(&net.b) == 1);
	return TEST_SUCCESS;
}

static int
test_request_is_like_that_of_linux_and_takes_its_reply(void)
{
	struct ipoib_cm_msg req, like = captured(linux_req), rep = captured(linux_rep);
	struct umad_packet theirs = from_hex(linux_req), ours;
	struct conn *conn = node_connect(&net.a);

	req = net_take_msg();
	rep.remote_id = req.local_id;
	/* All but the random fields, the timing, and resources for RDMA reads. */
	req.tid = like.tid;
	req.local_id = like.local_id;
	req.psn = like.psn;
	req.remote_timeout = req.local_timeout = like.local_timeout;
	req.cm_retries = like.cm_retries;
	req.retries = req.rnr_retries = 0;
	req.ack_timeout = like.ack_timeout;
	req.responder_resources = like.responder_resources;
	ipoib_cm_msg_encode(&req, &ours);
	TEST_ASSERT_BUFFERS_ARE_EQUAL(&ours, &theirs, sizeof(ours), "REQ");
	node_receive_msg(&net.a, &rep);
	ASSERT_TRUE(conn->ready && conn->link.remote_qpn == 0x249);
	ASSERT_TRUE(conn->link.send_psn == 0x58dd5c && conn->link.remote_receive_size == 65524);
	ASSERT_EQ(net_take_msg().type, UMAD_CM_ATTR_RTU);
	return TEST_SUCCESS;
}

static int
test_linux_rejection_ends_a_request(void)
{
	struct ipoib_cm_msg rej = captured(linux_rej);
	struct conn *conn = node_connect(&net.a);

	rej.remote_id = net_take_msg().local_id;
	node_receive_msg(&net.a, &rej);
	ASSERT_TRUE(conn->why == -ECONNREFUSED && node_ids(&net.a) == 0 && net.count == 0);
	return TEST_SUCCESS;
}

static int
test_malformed_messages_are_ignored(void)
{
	/* Base version, class, class version, method and attribute. */
	const unsigned int offsets[] = {0, 1, 2, 3, 16, 17};
	struct umad_packet mad = from_hex(linux_req);

	node_receive(&net.b, &mad, sizeof(mad) - 1);
	for (unsigned int i = 0; i < RTE_DIM(offsets); i++) {
		mad = from_hex(linux_req);
		((uint8_t *)&mad)[offsets[i]] ^= 0x08;
		node_receive(&net.b, &mad, sizeof(mad));
	}
	ASSERT_TRUE(net.count == 0 && node_ids(&net.b) == 0);
	return TEST_SUCCESS;
}

#define ASSERT_REJECTED(change, why)                                                               \
	do {                                                                                       \
		struct ipoib_cm_msg req = captured(linux_req), rej;                                \
		req.change;                                                                        \
		node_receive_msg(&net.b, &req);                                                    \
		rej = net_take_msg();                                                              \
		TEST_ASSERT(rej.type == UMAD_CM_ATTR_REJ && rej.reason == (why) &&                 \
				    rej.remote_id == req.local_id && node_ids(&net.b) == 0,        \
			    #change);                                                              \
	} while (0)

static int
test_unusable_requests_are_rejected_with_their_reason(void)
{
	ASSERT_REJECTED(service_id++, IPOIB_CM_REJ_INVALID_SERVICE);
	ASSERT_REJECTED(service_id = 0x0106000000000248, IPOIB_CM_REJ_INVALID_SERVICE);
	ASSERT_REJECTED(pkey = 0x8001, IPOIB_CM_REJ_INVALID_SERVICE);
	ASSERT_REJECTED(transport = 1, IPOIB_CM_REJ_INVALID_TRANSPORT);
	ASSERT_REJECTED(remote_gid.raw[15]++, IPOIB_CM_REJ_INVALID_GID);
	ASSERT_REJECTED(local_gid.raw[0] = 0xff, IPOIB_CM_REJ_INVALID_GID);
	ASSERT_REJECTED(local_lid = 0xc000, IPOIB_CM_REJ_INVALID_LID);
	ASSERT_REJECTED(local_lid = 9, IPOIB_CM_REJ_INVALID_LID);
	ASSERT_REJECTED(mtu = 6, IPOIB_CM_REJ_INVALID_MTU);
	ASSERT_REJECTED(qpn = 1, IPOIB_CM_REJ_CONSUMER);
	ASSERT_REJECTED(ud_qpn = 0, IPOIB_CM_REJ_CONSUMER);
	return TEST_SUCCESS;
}

static int
test_limited_member_routed_request_and_rfc_service_are_accepted(void)
{
	struct ipoib_cm_msg req = captured(linux_req);

	net.b.port.pkey = 0x7fff;
	req.service_id = IPOIB_CM_SERVICE_RFC | net.b.ud_qpn;
	req.local_lid = req.remote_lid = 0xffff;
	node_receive_msg(&net.b, &req);
	ASSERT_EQ(net_take_msg().type, UMAD_CM_ATTR_REP);
	ASSERT_EQ(net.b.conns[0].link.path.dlid, net.a.port.lid);
	return TEST_SUCCESS;
}

static int
test_port_that_requires_a_grh_gets_one_on_both_sides(void)
{
	struct conn *conn;

	net.a.port.grh_required = true;
	conn = node_connect(&net.a);
	while (net.count > 0) {
		struct flight flight = net_take(0);

		ASSERT_TRUE(flight.to.grh && flight.to.hop_limit > 0);
		ASSERT_TRUE(memcmp(&flight.to.gid, &flight.from->port.gid, 16) != 0);
		net_deliver(&flight);
	}
	ASSERT_TRUE(paired(conn, &net.b.conns[0]));
	ASSERT_TRUE(conn->link.path.hop_limit > 0 && net.b.conns[0].link.path.hop_limit > 0);
	establish(&net.b);
	ASSERT_TRUE(net.a.conns[1].link.path.hop_limit > 0);
	return TEST_SUCCESS;
}

static int
test_request_with_a_grh_must_name_its_sender(void)
{
	struct flight flight;

	net.a.port.grh_required = true;
	node_connect(&net.a);
	flight = net_take(0);
	net.a.port.gid.raw[15] ^= 0x40;
	net_deliver(&flight);
	ASSERT_EQ(net_take_msg().reason, IPOIB_CM_REJ_INVALID_GID);
	ASSERT_EQ(node_ids(&net.b), 0);
	return TEST_SUCCESS;
}

static int
test_with_lmc_both_sides_send_from_the_lids_of_the_path(void)
{
	const struct ipoib_cm_link *passive = &net.b.conns[0].link;
	struct conn *conn;

	net.a.port.lmc = net.b.port.lmc = 2;
	net.a.port.lid = 4;
	net.b.port.lid = 8;
	net.a.lid_offset = 3;
	conn = node_connect(&net.a);
	while (net.count > 0) {
		struct flight flight = net_take(0);

		ASSERT_EQ(flight.to.path_bits, 3);
		net_deliver(&flight);
	}
	ASSERT_TRUE(paired(conn, &net.b.conns[0]));
	ASSERT_TRUE(conn->link.path.dlid == 11 && conn->link.src_path_bits == 3);
	ASSERT_TRUE(passive->path.dlid == 7 && passive->src_path_bits == 3);
	return TEST_SUCCESS;
}

static int
test_crossing_requests_make_two_connections(void)
{
	node_connect(&net.a);
	node_connect(&net.b);
	net_run(FOREVER_MS);
	ASSERT_TRUE(paired(&net.a.conns[0], &net.b.conns[1]));
	ASSERT_TRUE(paired(&net.b.conns[0], &net.a.conns[1]));
	ASSERT_EQ(net.sent[UMAD_CM_ATTR_REQ], 2);
	return TEST_SUCCESS;
}

static int
test_crossing_disconnects_end_at_once(void)
{
	conn_close(establish(&net.a));
	conn_close(&net.b.conns[0]);
	ASSERT_EQ(node_disconnecting(&net.a), 1);
	net_flush();
	ASSERT_EQ(node_disconnecting(&net.a), 0);
	ASSERT_EQ(node_disconnecting(&net.b), 0);
	return TEST_SUCCESS;
}

static int
test_silent_peer_is_given_up_in_four_seconds(void)
{
	struct conn *conn = node_connect(&net.a);

	lose_everything_for(3000);
	ASSERT_EQ(conn->why, 0);
	lose_everything_for(1000);
	ASSERT_EQ(conn->why, -ETIMEDOUT);
	ASSERT_TRUE(net.sent[UMAD_CM_ATTR_REQ] == 1 + IPOIB_CM_RETRIES && node_ids(&net.a) == 0);
	return TEST_SUCCESS;
}

static int
test_data_stands_for_a_lost_rtu(void)
{
	struct flight req[2];

	for (unsigned int i = 0; i < 2; i++) {
		node_connect(&net.a);
		req[i] = net_take(0);
	}
	net_deliver(&req[0]);
	net_deliver(&req[1]);
	net.b.conns[0].has_received = true;
	lose_everything_for(FOREVER_MS);
	ASSERT_TRUE(net.b.conns[0].id != NULL);
	ASSERT_EQ(net.b.conns[1].why, -ETIMEDOUT);
	return TEST_SUCCESS;
}

static int
test_abandoned_request_is_found_by_its_guid(void)
{
	struct conn *conn = node_connect(&net.a);
	struct flight req = net_take(0);

	net_deliver(&req);
	net.count = 0;
	conn_close(conn);
	net_flush();
	ASSERT_EQ(net.b.conns[0].why, -ECONNREFUSED);
	return TEST_SUCCESS;
}

static int
test_refusal_by_either_user_reaches_the_other(void)
{
	net.b.accept_result = -ENOSPC;
	ASSERT_EQ(establish(&net.a)->why, -ECONNREFUSED);
	net.b.accept_result = 0;
	net.a.connected_result = -EIO;
	establish(&net.a);
	ASSERT_TRUE(net.a.conns[1].why == -EIO && net.b.conns[0].why == -ECONNREFUSED);
	net.a.connected_result = 0;
	net.b.user.receive_size = 4;
	establish(&net.a);
	ASSERT_TRUE(net.a.conns[2].why == -EPROTO && net.b.conns[1].why == -ECONNREFUSED);
	return TEST_SUCCESS;
}

static int
test_busy_user_sends_an_mra_and_accepts_later(void)
{
	struct conn *conn = node_connect(&net.a);

	net.b.accept_result = -EAGAIN;
	net_run(1500);
	ASSERT_TRUE(net.sent[UMAD_CM_ATTR_MRA] == 1 && net.sent[UMAD_CM_ATTR_REQ] == 1);
	net.b.accept_result = 0;
	net_run(100);
	ASSERT_TRUE(paired(conn, &net.b.conns[0]));
	net.b.accept_result = -EAGAIN;
	conn = node_connect(&net.a);
	net_run(3000);
	ASSERT_EQ(conn->why, -ECONNREFUSED);
	return TEST_SUCCESS;
}

static int
test_mras_cannot_hold_a_request_for_ever(void)
{
	struct conn *conn = node_connect(&net.a);
	struct ipoib_cm_msg mra = {.type = UMAD_CM_ATTR_MRA, .local_id = 7, .service_timeout = 31};
	uint64_t start = ipoib_now();

	mra.remote_id = net_take_msg().local_id;
	while (conn->why == 0 && ipoib_now() - start < FOREVER_MS) {
		node_receive_msg(&net.a, &mra);
		lose_everything_for(100);
	}
	ASSERT_TRUE(ipoib_now() - start > IPOIB_CM_MAX_MRA_MS &&
		    ipoib_now() - start < IPOIB_CM_MAX_MRA_MS + 4000);
	return TEST_SUCCESS;
}

static int
test_restarted_requester_with_the_same_qpn_passes_at_the_second_try(void)
{
	establish(&net.a);
	node_restart(&net.a);
	establish(&net.a);
	ASSERT_TRUE(net.a.conns[0].why == -ESTALE && net.b.conns[0].why == -ESTALE);
	net.a.next_qpn--;
	ASSERT_TRUE(paired(establish(&net.a), &net.b.conns[1]));
	return TEST_SUCCESS;
}

static int
test_restarted_listener_with_the_same_qpn_replies_again(void)
{
	struct conn *old = establish(&net.a), *conn;

	node_restart(&net.b);
	conn = node_connect(&net.a);
	net_run(100);
	ASSERT_TRUE(old->why == -ESTALE && net.b.conns[0].why == -ESTALE);
	ASSERT_TRUE(paired(conn, &net.b.conns[1]));
	return TEST_SUCCESS;
}

static int
test_late_copy_of_a_request_makes_no_connection(void)
{
	struct conn *conn = node_connect(&net.a);
	struct flight req = net.queue[0];

	net_flush();
	conn_close(conn);
	net_run(1000);
	net_deliver(&req);
	ASSERT_EQ(net.b.count, 1);
	return TEST_SUCCESS;
}

static int
test_disconnect_needs_both_ids_and_the_qpn(void)
{
	struct flight real;
	struct ipoib_cm_msg dreq;

	conn_close(establish(&net.a));
	real = net.queue[0];
	dreq = net_take_msg();
	for (unsigned int i = 0; i < 3; i++) {
		struct ipoib_cm_msg wrong = dreq;

		wrong.local_id += i == 0;
		wrong.remote_id += i == 1;
		wrong.qpn += i == 2;
		node_receive_msg(&net.b, &wrong);
		ASSERT_EQ(net_take_msg().type, UMAD_CM_ATTR_DREP);
		ASSERT_EQ(node_open_conns(&net.b), 1);
	}
	net_deliver(&real);
	ASSERT_EQ(net.b.conns[0].why, -ECONNRESET);
	return TEST_SUCCESS;
}

static int
test_flood_of_requests_keeps_the_table_bounded(void)
{
	struct ipoib_cm_msg req = captured(linux_req);

	net.b.accept_result = -EAGAIN;
	for (unsigned int i = 0; i < 10000; i++) {
		req.local_id++;
		req.ca_guid++;
		node_receive_msg(&net.b, &req);
	}
	ASSERT_EQ(node_ids(&net.b), IPOIB_CM_MAX_DEFERRED + IPOIB_CM_MAX_LINGERING);
	lose_everything_for(FOREVER_MS);
	ASSERT_EQ(node_ids(&net.b), 0);
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB CM",
	.unit_test_cases =
		{
			CASE(test_captured_messages_are_encoded_to_the_same_bytes),
			CASE(test_linux_request_is_accepted_with_a_reply_like_its_own),
			CASE(test_request_is_like_that_of_linux_and_takes_its_reply),
			CASE(test_linux_rejection_ends_a_request),
			CASE(test_malformed_messages_are_ignored),
			CASE(test_unusable_requests_are_rejected_with_their_reason),
			CASE(test_limited_member_routed_request_and_rfc_service_are_accepted),
			CASE(test_port_that_requires_a_grh_gets_one_on_both_sides),
			CASE(test_request_with_a_grh_must_name_its_sender),
			CASE(test_with_lmc_both_sides_send_from_the_lids_of_the_path),
			CASE(test_crossing_requests_make_two_connections),
			CASE(test_crossing_disconnects_end_at_once),
			CASE(test_silent_peer_is_given_up_in_four_seconds),
			CASE(test_data_stands_for_a_lost_rtu),
			CASE(test_abandoned_request_is_found_by_its_guid),
			CASE(test_refusal_by_either_user_reaches_the_other),
			CASE(test_busy_user_sends_an_mra_and_accepts_later),
			CASE(test_mras_cannot_hold_a_request_for_ever),
			CASE(test_restarted_requester_with_the_same_qpn_passes_at_the_second_try),
			CASE(test_restarted_listener_with_the_same_qpn_replies_again),
			CASE(test_late_copy_of_a_request_makes_no_connection),
			CASE(test_disconnect_needs_both_ids_and_the_qpn),
			CASE(test_flood_of_requests_keeps_the_table_bounded),
			TEST_CASES_END(),
		},
};

static int
test_cm(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_cm_autotest, test_cm);

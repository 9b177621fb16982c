/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Suite ipoib_cksum_autotest: every checksum routine against a sum taken byte by byte. */

#include <sys/mman.h>
#include <unistd.h>

#include <rte_random.h>
#include <rte_vect.h>

#include <rte_ipoib_cksum.h>

#include "gro_avx2.h"
#include "test.h"
#include "trial.h"

#define AREA_LEN (1 << 18)

/* Lies between two inaccessible pages. */
static uint8_t *area;
static size_t page;

static int
setup(void)
{
	page = sysconf(_SC_PAGESIZE);
	area = mmap(NULL, AREA_LEN + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	TEST_ASSERT(area != MAP_FAILED, "mmap");
	area += page;
	TEST_ASSERT_SUCCESS(mprotect(area, AREA_LEN, PROT_READ | PROT_WRITE), "mprotect");
	return trial_setup();
}

static void
teardown(void)
{
	munmap(area - page, AREA_LEN + 2 * page);
	trial_teardown();
}

static int
reset(void)
{
	rte_srand(1);
	for (size_t i = 0; i < AREA_LEN; i++)
		area[i] = rte_rand();
	return TEST_SUCCESS;
}

static uint16_t
reference(const uint8_t *data, size_t len)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < len; i++)
		sum += i & 1 ? data[i] : data[i] << 8;
	while (sum > UINT16_MAX)
		sum = (sum >> 16) + (sum & UINT16_MAX);
	return rte_cpu_to_be_16(sum);
}

static bool
sums_right(const uint8_t *data, size_t len)
{
	uint16_t width = rte_vect_get_max_simd_bitwidth(), portable;

	rte_vect_set_max_simd_bitwidth(RTE_VECT_SIMD_128);
	portable = rte_ipoib_cksum(data, len);
	rte_vect_set_max_simd_bitwidth(width);
	if (len <= RTE_IPOIB_CKSUM_PARTIAL_MAX &&
	    rte_ipoib_cksum_fold(rte_ipoib_cksum_partial(data, len)) != portable)
		return false;
#ifdef RTE_ARCH_X86
	/* The library leaves short buffers to the portable routine; inline callers do not. */
	if (len <= RTE_IPOIB_CKSUM_PARTIAL_MAX && ipoib_gro_avx2_usable() &&
	    rte_ipoib_cksum_fold(ipoib_cksum_avx2(data, len)) != portable)
		return false;
#endif
	return portable == reference(data, len) && rte_ipoib_cksum(data, len) == portable;
}

static int
test_every_length_at_every_alignment(void)
{
	for (size_t len = 0; len < 400; len++)
		for (size_t at = 0; at < 33; at++)
			TEST_ASSERT(sums_right(area + at, len) &&
					    sums_right(area + AREA_LEN - len - at, len),
				    "%zu bytes at %zu", len, at);
	return TEST_SUCCESS;
}

static int
test_long_and_extreme_data_do_not_overflow(void)
{
	static const size_t lens[] = {100,    65535,  65536,  65537,	   65599,
				      131071, 131072, 131073, AREA_LEN - 3};
	static const uint8_t fills[] = {0x00, 0xff, 0x80, 0x7f};

	for (unsigned int fill = 0; fill <= RTE_DIM(fills); fill++) {
		if (fill > 0)
			memset(area, fills[fill - 1], AREA_LEN);
		for (unsigned int i = 0; i < RTE_DIM(lens); i++)
			TEST_ASSERT(sums_right(area, lens[i]) && sums_right(area + 3, lens[i]),
				    "fill %u, %zu bytes", fill, lens[i]);
	}
	return TEST_SUCCESS;
}

static int
test_any_range_of_any_chain(void)
{
	static struct frame frame = {.len = 5000};

	memcpy(frame.bytes, area, frame.len);
	for (unsigned int round = 0; round < 2000; round++) {
		struct segment s = {
			.splits = {rte_rand_max(200), rte_rand_max(4), rte_rand_max(99)}};
		struct rte_mbuf *m = frame_to_mbuf(&frame, &s, trial_pool(), NULL);
		uint32_t off = rte_rand_max(round & 1 ? 300 : frame.len + 1);
		uint32_t len = rte_rand_max(frame.len - off + 1);
		uint16_t sum;

		TEST_ASSERT(rte_ipoib_cksum_mbuf(m, off, len, &sum) == 0 &&
				    sum == reference(area + off, len) &&
				    sum == rte_ipoib_cksum_fold(
						   rte_ipoib_cksum_partial_mbuf(m, off, len)),
			    "%u bytes at %u", len, off);
		TEST_ASSERT(rte_ipoib_cksum_mbuf(m, off, frame.len - off + 1, &sum) == -EINVAL &&
				    rte_ipoib_cksum_mbuf(m, UINT32_MAX, 2, &sum) == -EINVAL,
			    "a range beyond the packet");
		rte_pktmbuf_free(m);
	}
	return TEST_SUCCESS;
}

/* The pseudo-header as RFC 8200 draws it. IPv4's has the same words but for zeros. */
static uint16_t
pseudo_reference(const uint8_t *src, const uint8_t *dst, size_t addr_len, uint32_t l4_len)
{
	uint8_t header[40] = {[39] = IPPROTO_UDP};

	memcpy(header, src, addr_len);
	memcpy(header + 16, dst, addr_len);
	put_be(header + 32, 4, l4_len);
	return reference(header, sizeof(header));
}

static int
test_headers_at_every_alignment(void)
{
	for (const uint8_t *p = area; p < area + 1000; p++) {
		const uint8_t *dst = p + 101;
		uint32_t len = (uint32_t)rte_rand() >> rte_rand_max(32);
		uint64_t v4 = rte_ipoib_cksum_pseudo_ipv4(p, dst, IPPROTO_UDP, len);
		uint64_t v6 = rte_ipoib_cksum_pseudo_ipv6(p, dst, IPPROTO_UDP, len);

		TEST_ASSERT_EQUAL(rte_ipoib_cksum_fold(rte_ipoib_cksum_ipv4_hdr(p)),
				  reference(p, 20), "IPv4 header");
		TEST_ASSERT_EQUAL(rte_ipoib_cksum_fold(v4), pseudo_reference(p, dst, 4, len),
				  "IPv4 pseudo-header");
		TEST_ASSERT_EQUAL(rte_ipoib_cksum_fold(v6), pseudo_reference(p, dst, 16, len),
				  "IPv6 pseudo-header");
	}
	return TEST_SUCCESS;
}

#define IPV4 (-1)
#define ADDR6(last) 0x20, 1, 0xd, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, last

/* In the IP header the source ends in 1 and the destination in 2. */
static const struct route_case {
	const char *name;
	int first_header;
	uint8_t len;
	uint8_t bytes[64];
	int result;
	uint8_t src;
	uint8_t dst;
} routes[] = {
	{"no option", IPV4, 0, {0}, 0, 1, 2},
	{"record route", IPV4, 8, {7, 7, 4, 192, 0, 2, 9}, 0, 1, 2},
	{"loose route", IPV4, 12, {1, 131, 11, 4, 192, 0, 2, 8, 192, 0, 2, 9}, 0, 1, 9},
	{"strict route", IPV4, 12, {137, 11, 8, 192, 0, 2, 8, 192, 0, 2, 9}, 0, 1, 9},
	{"spent route", IPV4, 8, {131, 7, 8, 192, 0, 2, 9}, 0, 1, 2},
	{"route after the end", IPV4, 8, {0, 131, 7, 4, 192, 0, 2, 9}, 0, 1, 2},
	{"option too long", IPV4, 4, {131, 7, 4}, -EINVAL, 0, 0},
	{"option of no length", IPV4, 4, {68, 0}, -EINVAL, 0, 0},
	{"half an address", IPV4, 8, {131, 5, 4}, -EINVAL, 0, 0},
	{"no extension", IPPROTO_UDP, 0, {0}, 0, 1, 2},
	{"type 0", IPPROTO_ROUTING, 40, {17, 4, 0, 2, 0, 0, 0, 0, ADDR6(8), ADDR6(9)}, 0, 1, 9},
	{"type 2", IPPROTO_ROUTING, 24, {17, 2, 2, 1, 0, 0, 0, 0, ADDR6(9)}, 0, 1, 9},
	{"RPL", IPPROTO_ROUTING, 16, {17, 1, 3, 2, 0xfe, 0x50, 0, 0, 8, 0, 9}, 0, 1, 9},
	{"segments", IPPROTO_ROUTING, 40, {17, 4, 4, 1, 1, 0, 0, 0, ADDR6(9), ADDR6(2)}, 0, 1, 9},
	{"spent, of any type", IPPROTO_ROUTING, 8, {17, 0, 253, 0}, 0, 1, 2},
	{"unknown type", IPPROTO_ROUTING, 8, {17, 0, 253, 1}, -ENOTSUP, 0, 0},
	{"no address", IPPROTO_ROUTING, 8, {17, 0, 4, 1}, -EINVAL, 0, 0},
	{"home address", IPPROTO_DSTOPTS, 24, {17, 2, 0, 1, 1, 0, 201, 16, ADDR6(7)}, 0, 7, 2},
	{"short home address", IPPROTO_DSTOPTS, 8, {17, 0, 201, 4}, -EINVAL, 0, 0},
	{"both, and AH",
	 IPPROTO_ROUTING,
	 60,
	 {60, 2, 2, 1, 0, 0, 0, 0, ADDR6(9), 51, 2, 1, 2, 0, 0, 201, 16, ADDR6(7), 17, 1},
	 0,
	 7,
	 9},
	{"header too long", IPPROTO_HOPOPTS, 8, {17, 1}, -EINVAL, 0, 0},
};

static int
test_pseudo_header_has_the_ends_of_the_route(void)
{
	for (const struct route_case *r = routes; r < routes + RTE_DIM(routes); r++) {
		const uint8_t v4[] = {0x45 + r->len / 4, [12] = 192, 0, 2, 1, 192, 0, 2, 2};
		const uint8_t v6[] = {0x60, [6] = r->first_header, 64, ADDR6(1), ADDR6(2)};
		const uint8_t ends4[] = {192, 0, 2, r->src, 192, 0, 2, r->dst};
		const uint8_t ends6[] = {ADDR6(r->src), ADDR6(r->dst)};
		bool ipv4 = r->first_header == IPV4;
		size_t fixed = ipv4 ? sizeof(v4) : sizeof(v6);
		uint16_t expected = ipv4 ? pseudo_reference(ends4, ends4 + 4, 4, 99)
					 : pseudo_reference(ends6, ends6 + 16, 16, 99);
		uint8_t *ip = area + AREA_LEN - fixed - r->len;
		uint64_t sum = 0;

		memcpy(ip, ipv4 ? v4 : v6, fixed);
		memcpy(ip + fixed, r->bytes, r->len);
		TEST_ASSERT_EQUAL(rte_ipoib_cksum_pseudo(ip, fixed + r->len, IPPROTO_UDP, 99, &sum),
				  r->result, "%s", r->name);
		TEST_ASSERT(r->result != 0 || rte_ipoib_cksum_fold(sum) == expected, "%s", r->name);
	}
	return TEST_SUCCESS;
}

/* The headers end where the inaccessible page begins. */
static int
test_pseudo_header_of_any_bytes_stays_within_them(void)
{
	static const uint8_t telling[] = {0, 1, 2, 3, 4, 7, 16, 43, 44, 51, 60, 131, 137, 201, 255};
	unsigned int accepted = 0;

	for (unsigned int round = 0; round < 100000; round++) {
		uint32_t len = 4 * (1 + rte_rand_max(20));
		uint8_t *ip = area + AREA_LEN - len;
		uint64_t sum;

		for (uint32_t i = 1; i < len; i++)
			ip[i] = telling[rte_rand_max(RTE_DIM(telling))];
		ip[0] = round & 1 ? 0x45 : 0x60;
		accepted += rte_ipoib_cksum_pseudo(ip, len, IPPROTO_TCP, 20, &sum) == 0;
	}
	TEST_ASSERT(accepted > 1000 && accepted < 99000, "%u were accepted", accepted);
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "ipoib_cksum",
	.setup = setup,
	.teardown = teardown,
	.unit_test_cases =
		{
			TEST_CASE_ST(reset, NULL, test_every_length_at_every_alignment),
			TEST_CASE_ST(reset, NULL, test_long_and_extreme_data_do_not_overflow),
			TEST_CASE_ST(reset, NULL, test_any_range_of_any_chain),
			TEST_CASE_ST(reset, NULL, test_headers_at_every_alignment),
			TEST_CASE_ST(reset, NULL, test_pseudo_header_has_the_ends_of_the_route),
			TEST_CASE_ST(reset, NULL,
				     test_pseudo_header_of_any_bytes_stays_within_them),
			TEST_CASES_END(),
		},
};

static int
run_suite(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_cksum_autotest, run_suite);

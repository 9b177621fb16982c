/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Memory keys: their page lists, the WQEs that change them, and DMA through them. */

#include <stdlib.h>
#include <string.h>

#include "device.h"

#define MAX_PAGE_LIST ((size_t)64 << 20)
#define PAGE_FLAGS UINT64_C(0xff)

enum access_mode {
	PHYSICAL,
	PAGE_LIST
};

/* The parts of a UMR WQE. */
struct umr {
	struct mlx5_wqe_ctrl_seg control;
	struct mlx5_wqe_umr_ctrl_seg update;
	uint8_t context[64];
	struct mlx5_wqe_data_seg pages;
};

/* Which bit of its mask stands for which field. */
static const struct {
	unsigned int bit;
	uint32_t field;
} updates[] = {
	{0, mkc__len}, {0, mkc__length64},  {1, mkc__log_page_size}, {6, mkc__start_addr},
	{7, mkc__pd},  {13, mkc__mkey_7_0}, {18, mkc__lw},	     {29, mkc__free},
};

static uint8_t *
context_of(const struct resource *key)
{
	return AT(key->in, create_mkey_in__memory_key_mkey_entry);
}

/* Linux takes a program's keys from a store of its own, so the PD tells whose a key is. */
static void
list(struct resource *key)
{
	const uint8_t *context = context_of(key);
	const struct resource *pd = resource_find(ALLOC_PD, get(context, mkc__pd));
	struct iblab_object is = {.kind = IBLAB_OBJECT_MR,
				  .number = key->id << 8 | get(context, mkc__mkey_7_0),
				  .address = get(context, mkc__start_addr),
				  .length = get(context, mkc__len),
				  .access = get(context, mkc__lw) ? IBV_ACCESS_LOCAL_WRITE : 0};

	resource_list(key, pd != NULL && pd->user != 0 && !get(context, mkc__free) ? &is : NULL);
}

enum status
key_create(struct resource *key)
{
	size_t size = get(context_of(key), mkc__translations_octword_size) * SEGMENT;
	size_t start = FIELD_START(create_mkey_in__klm_pas_mtt) / 8;

	if (size > MAX_PAGE_LIST || key->in_size < start)
		return BAD_PARAMETER;
	key->key.pages = calloc(1, size + 1);
	if (key->key.pages == NULL)
		return NO_RESOURCES;
	key->key.pages_size = size;
	memcpy(key->key.pages, key->in + start,
	       size < key->in_size - start ? size : key->in_size - start);
	list(key);
	return OK;
}

static const char *
check(const struct resource *key, const struct dma *dma)
{
	const uint8_t *context = key != NULL ? context_of(key) : NULL;
	uint64_t offset, length;

	if (key == NULL || get(context, mkc__free) ||
	    get(context, mkc__mkey_7_0) != (dma->key & 0xff))
		return "no region has this key";
	if (get(context, mkc__pd) != dma->pd->handle)
		return "the region is in another protection domain";
	offset = dma->address - get(context, mkc__start_addr);
	length = get(context, mkc__len);
	if (!get(context, mkc__length64) && (dma->length > length || offset > length - dma->length))
		return "outside the region";
	if (dma->write && !get(context, mkc__lw))
		return "the region lacks local write access";
	return get(context, mkc__access_mode_1_0) > PAGE_LIST ? "the model has no indirect keys"
							      : NULL;
}

const char *
key_copy(struct hca *unused, const struct dma *dma, void *data)
{
	const struct resource *key = resource_find(CREATE_MKEY, dma->key >> 8);
	const char *fault = check(key, dma);
	uint64_t page, first;

	(void)unused;
	if (fault != NULL)
		return fault;
	page = UINT64_C(1) << get(context_of(key), mkc__log_page_size);
	first = get(context_of(key), mkc__start_addr) & -page;
	for (size_t done = 0, part; done < dma->length; done += part) {
		uint64_t address = dma->address + done, index = (address - first) / page;
		uint8_t *ours = (uint8_t *)data + done, *theirs;

		part = dma->length - done;
		if (get(context_of(key), mkc__access_mode_1_0) == PAGE_LIST) {
			if (index >= key->key.pages_size / 8)
				return "outside the region's page list";
			if (part > page - address % page)
				part = page - address % page;
			address =
				(get64(key->key.pages + 8 * index) & ~PAGE_FLAGS) + address % page;
		}
		theirs = guest_memory(address, part);
		if (theirs == NULL)
			return "outside the guest's memory";
		memcpy(dma->write ? theirs : ours, dma->write ? ours : theirs, part);
	}
	return NULL;
}

/* Linux registers memory by sending its pages, and the fields that a mask names, to a key. */
uint8_t
key_update(struct hca *unused, const struct qp *qp, const uint8_t *wqe, size_t size)
{
	const struct umr *umr = (const void *)wqe;
	struct resource *key = resource_find(CREATE_MKEY, be32toh(umr->control.imm) >> 8);
	uint64_t mask, offset = 0;

	(void)unused;
	if (key == NULL || size < offsetof(struct umr, pages))
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	mask = be64toh(umr->update.mkey_mask);
	if (umr->update.flags & MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET)
		offset = SEGMENT * ((uint64_t)get32(umr->update.rsvd1) << 16 |
				    be16toh(umr->update.translation_offset));
	if (!(umr->update.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE) && size >= sizeof(*umr) &&
	    offset < key->key.pages_size) {
		struct dma dma = {qp->pd, be32toh(umr->pages.lkey), be64toh(umr->pages.addr),
				  (size_t)SEGMENT * be16toh(umr->update.klm_octowords), false};

		if (dma.length > key->key.pages_size - offset)
			dma.length = key->key.pages_size - offset;
		if (!qp_dma(&hca, qp, &dma, key->key.pages + offset))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}
	for (size_t i = 0; i < ARRAY_SIZE(updates); i++)
		if (mask >> updates[i].bit & 1)
			set(context_of(key), updates[i].field, get(umr->context, updates[i].field));
	list(key);
	return 0;
}

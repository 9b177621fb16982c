/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Send doorbells. The registers are ordinary memory that the engine polls, under the context's
 * lock. Polling merges doorbells that come close together, so for counting them exactly the
 * application's pages can be made to fault.
 */

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "context.h"

#define HALF (REGISTER_SIZE / 2)

/* Register 0 is left out: libmlx5 gives it no BlueFlame buffer. */
uint32_t
doorbell_assign(struct context *context, struct qp *qp)
{
	unsigned int number = 1;

	if (!context->hca.adapter->settings.shared_registers)
		number += context->next_register++ % (REGISTERS - 1);
	/* With a size of 0, a page's two registers are at one address. */
	if (!context->blueflame)
		number &= ~1u;
	LIST_INSERT_HEAD(&context->registers[number], qp, by_register);
	return number / 2 * 4 + number % 2;
}

/* VALUE is the first 8 bytes of a WQE. It may have overwritten another QP's. */
static void
ring(struct context *context, unsigned int number, uint64_t value)
{
	uint32_t qpn = (uint32_t)be64toh(value) >> 8;
	struct qp *named = qp_find(&context->hca, qpn), *qp;
	bool belongs = false;

	if (!context->exact_doorbells)
		IBLAB_COUNT(context->hca.adapter, doorbells);
	LIST_FOREACH(qp, &context->registers[number], by_register)
		belongs |= qp == named;
	if (!belongs || named->state < IBV_QPS_RTS) {
		diagnose(context->hca.adapter, "a doorbell names QP 0x%x, which %s", qpn,
			 belongs ? "is not ready to send" : "does not use that register");
		return;
	}
	LIST_FOREACH(qp, &context->registers[number], by_register)
		qp_ring(&context->hca, qp);
}

bool
doorbells_poll(struct context *context)
{
	bool rung = false;

	/* All CQs share the doorbell that must follow the record, so only its first use shows. */
	context->hca.may_notify = __atomic_load_n((uint64_t *)(context->uar + UAR_CQ_DOORBELL),
						  __ATOMIC_ACQUIRE) != 0;
	for (unsigned int number = 0; number < REGISTERS; number++) {
		uint8_t *address = context->uar + number / 2 * UAR_PAGE + UAR_FIRST_REGISTER +
				   number % 2 * REGISTER_SIZE;

		if (LIST_EMPTY(&context->registers[number]))
			continue;
		for (int half = 0; half <= context->blueflame; half++) {
			uint64_t *word = (uint64_t *)(address + half * HALF);

			if (__atomic_load_n(word, __ATOMIC_RELAXED) == 0)
				continue;
			ring(context, number, __atomic_exchange_n(word, 0, __ATOMIC_ACQ_REL));
			rung = true;
		}
	}
	return rung;
}

#ifdef __x86_64__

#define MAX_TRAPPED 1024
#define TRAP_FLAG 0x100

static struct trapped_page {
	struct context *_Atomic context;
	uint8_t *_Atomic address;
} trapped[MAX_TRAPPED];
static struct sigaction old_fault, old_step;
static _Thread_local uint8_t *open_page __attribute__((tls_model("initial-exec")));

/* Lets the store through, and has the processor stop after it. */
static void
on_fault(int signal, siginfo_t *info, void *registers)
{
	size_t offset = (uintptr_t)info->si_addr % UAR_PAGE;
	uint8_t *page = (uint8_t *)info->si_addr - offset;

	for (int i = 0; i < MAX_TRAPPED; i++) {
		struct context *context = trapped[i].context;

		if (context == NULL || trapped[i].address != page)
			continue;
		if (offset >= UAR_FIRST_REGISTER && offset % HALF == 0)
			IBLAB_COUNT(context->hca.adapter, doorbells);
		mprotect(page, UAR_PAGE, PROT_READ | PROT_WRITE);
		open_page = page;
		((ucontext_t *)registers)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
		return;
	}
	sigaction(signal, &old_fault, NULL);
}

static void
on_step(int signal, siginfo_t *info, void *registers)
{
	(void)info;
	if (open_page == NULL) {
		sigaction(signal, &old_step, NULL);
		raise(signal);
		return;
	}
	mprotect(open_page, UAR_PAGE, PROT_READ);
	open_page = NULL;
	((ucontext_t *)registers)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void
install_handlers(void)
{
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
		  &old_fault);
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO},
		  &old_step);
}

void
doorbells_trap(struct context *context, void *page)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
	for (int i = 0; i < MAX_TRAPPED; i++) {
		struct context *none = NULL;

		if (atomic_compare_exchange_strong(&trapped[i].context, &none, context)) {
			trapped[i].address = page;
			mprotect(page, UAR_PAGE, PROT_READ);
			return;
		}
	}
	diagnose(context->hca.adapter, "exact_doorbells: too many contexts in this process");
}

void
doorbells_untrap(struct context *context)
{
	for (int i = 0; i < MAX_TRAPPED; i++) {
		if (trapped[i].context == context) {
			trapped[i].address = NULL;
			trapped[i].context = NULL;
		}
	}
}

#else

void
doorbells_trap(struct context *context, void *page)
{
	(void)page;
	if (context->exact_doorbells)
		diagnose(context->hca.adapter, "exact_doorbells needs x86-64: counting by polling");
	context->exact_doorbells = false;
}

void
doorbells_untrap(struct context *context)
{
	(void)context;
}

#endif

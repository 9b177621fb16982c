/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The driver's clock in unit tests, which are linked with --wrap=ipoib_now. */

#ifndef FAKE_CLOCK_H
#define FAKE_CLOCK_H

/* Lets time pass, and fires each timer at its moment. With 0, fires those that are due. */
void fake_clock_advance(unsigned int ms);

#endif /* FAKE_CLOCK_H */

/* SPDX-License-Identifier: BSD-2-Clause */
/* The way from a page change to those who must know. Safe inside a hook: nothing here waits. */
#pragma once

#include "monitor/track/marks.h"
#include "monitor/track/subscribers.h"

/* The system monitors share one: an event that only one of them can see does no other harm. */
extern RGC_HIDDEN struct rgc_subscribers rgc_system_subscribers;

/* Marks the range and tells the caches. The caller clears the mark when the change is complete. */
uint32_t rgc_report_begin(struct rgc_range range, enum rgc_change change);
/* For a change that is complete. */
void rgc_report(struct rgc_range range, enum rgc_change change);
/* Tells everyone that the range can no longer be vouched for. */
void rgc_report_maybe_changed(struct rgc_range range);
void rgc_report_to_listeners(uint32_t event, struct rgc_range range);

/* Why a request missed: one reason to count it by, and the differences in words. */
#ifndef CUBIND_DAEMON_EXPLAIN_REPORT_H
#define CUBIND_DAEMON_EXPLAIN_REPORT_H

#include "daemon/util/counters.h"

/* All zero is an empty one. */
struct report {
	enum miss_reason reason; /* of the first difference */
	size_t count; /* of differences, of which only the first few are put in words */
	struct buf words;
};

void report_add(struct report *report, enum miss_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Ends the words, and returns them. */
const char *report_close(struct report *report);
void report_deinit(struct report *report);

#endif

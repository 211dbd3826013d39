/* What `cubinctl report` says of a run. */
#ifndef CUBIND_CLIENT_CLI_CMD_REPORT_H
#define CUBIND_CLIENT_CLI_CMD_REPORT_H

#include "client/cli/util/timeline.h"

/* All zero is an empty one. */
struct report {
	const char *service;
	int64_t started_us;
	struct timeline timeline;

	/* What report_analyze finds: a row, and three runs of rows. docs/report.md has their cells.
	 */
	struct buf whole;
	struct buf compilers;
	struct buf reasons;
	struct buf slowest;
};

/* Its events must have their reasons. */
void report_analyze(struct report *report);
void report_deinit(struct report *report);

void report_print_text(const struct report *report);
void report_print_json(const struct report *report);
/* In the Trace Event Format. Returns an exit status. */
int report_write_trace(const struct report *report, const char *path);

const char *outcome_name(enum outcome outcome);

#endif

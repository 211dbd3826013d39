/* cubinctl doctor tries each thing that a compile depends on, and says what it found. */
#ifndef CUBIND_CLIENT_CLI_CMD_DOCTOR_H
#define CUBIND_CLIENT_CLI_CMD_DOCTOR_H

#include "compiler/arch.h"
#include "compiler/toolkit.h"

enum verdict {
	FINE,
	NOTE,
	PROBLEM
};

/* One line; and under a note or a problem, what to do about it. */
void doctor_report(enum verdict verdict, const char *subject, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void doctor_advise(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct cuda_findings {
	const struct toolkit *toolkit; /* NULL unless it works */
	bool can_link;
	struct arch archs[ARCH_LIST_MAX]; /* those to try a compile for */
	size_t arch_count;
};

/* The toolkit, the driver and the GPUs. */
void doctor_check_cuda(struct cuda_findings *found);
/* The daemon with its store, bundles and remote. `toolkit` may be NULL. */
void doctor_check_daemon(const struct toolkit *toolkit);

#endif

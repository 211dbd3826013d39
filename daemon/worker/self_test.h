/* Staging relies on how a compiler keeps its texts in memory, so each build must prove it. */
#ifndef CUBIND_DAEMON_WORKER_SELF_TEST_H
#define CUBIND_DAEMON_WORKER_SELF_TEST_H

#include "compiler/run.h"

/* In a fresh fork. Exits with 0 if a staged compile, forked at its pause, equals a plain one. */
_Noreturn void self_test_run(const struct loaded_compiler *compiler);

#endif

/* Looks into a thread that ptrace has stopped. Whatever fails is a refusal of the run. */
#ifndef CUBIND_CLIENT_PROGRAM_TRACEE_H
#define CUBIND_CLIENT_PROGRAM_TRACEE_H

#include "client/program/abi.h"
#include "client/program/accesses.h"
#include "client/program/filter.h"

#include <sys/stat.h>
#include <sys/types.h>

/* One thread that is traced. */
struct tracee {
	pid_t pid;
	struct syscall call; /* the latest that it has entered */
	bool awaits_result;
	unsigned traits; /* of the tool that it runs: enum tool_trait */
	bool is_wrapper; /* it runs no known tool */
	struct access *executed; /* the file of its latest exec */
	const struct access *last_link; /* that it asked about */
};

/* What holds for the whole tree of processes. */
struct trace_context {
	struct accesses *accesses;
	struct entry *entry;
	struct stat streams[2]; /* the program's standard output and error */
	bool directory_changed;
	struct table tools; /* by path: what each program has turned out to be */
};

/* Returns false if the thread has gone. */
bool tracee_read_call(pid_t pid, struct syscall *call);
/* At a call's entry: the call is not made, and gives `result`. */
bool tracee_skip_call(pid_t pid, int64_t result);
/* The process that a thread belongs to; or for a process, its parent. 0 if it is unknown. */
pid_t tracee_creator(pid_t pid);
/* For these two the context may be NULL, and a failure then refuses nothing. */
bool tracee_read_text(const struct trace_context *context, pid_t pid, uint64_t address,
		      char text[PATH_MAX]);
bool tracee_read_memory(const struct trace_context *context, pid_t pid, uint64_t address, void *out,
			size_t len);
/* The path that the call names, as this process would name it. `shift` is added to each index. */
bool tracee_read_path(const struct trace_context *context, const struct tracee *tracee,
		      const struct syscall_rule *rule, int shift, char path[PATH_MAX]);
bool tracee_stat_descriptor(const struct trace_context *context, pid_t pid, int fd,
			    struct stat *st);
/* Refuses the run for what errno says. Returns false. */
bool tracee_lost(const struct trace_context *context);

#endif

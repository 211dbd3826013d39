/* What the commands that look at entries share: fetching them, and naming them for people. */
#ifndef CUBIND_CLIENT_CLI_UTIL_ENTRIES_H
#define CUBIND_CLIENT_CLI_UTIL_ENTRIES_H

#include "client/cli/util/cli.h"
#include "proto/roots.h"
#include "proto/row.h"

#define SHORT_ID 12
/* Beside each enum result_part. */
#define PART_SOURCE PART_COUNT

/*
 * Pages through the daemon's `command`, "ls" or "verify", oldest entry first, until `visit` returns
 * false. The row lasts for the call. Returns CLI_DONE, or CLI_FAILED once it has said why.
 */
int entries_visit(const char *command, bool (*visit)(void *context, struct span row),
		  void *context);

/* An entry with all that the daemon keeps of it, and lets this user see. */
struct whole_entry {
	struct span row;
	struct result result;
	struct trace trace;
	struct request outline; /* its kind is 0 if none is kept */
	struct request request; /* likewise */
	struct roots roots;
	bool client_made; /* its result's parts are then filled in from its files and streams */
	const char *library; /* the compiler's path; or NULL */

	struct buf storage;
	struct arena arena;
};

/* Returns as rpc_command. Deinit it either way. */
int entry_fetch(struct whole_entry *entry, const char *id, struct why *why);
void whole_entry_deinit(struct whole_entry *entry);
/* Those of its request's variables, whose values may be secrets. NULL if memory runs out. */
const char **entry_variable_names(struct whole_entry *entry);
/* One for each name expression, as result_lowered_names gives them. NULL likewise. */
const char **entry_lowered_names(struct whole_entry *entry);
/* The text with its virtual roots spelled as the entry's client had them. Lasts as the entry. */
const char *entry_spell(struct whole_entry *entry, const char *text);
/* "cubin", "log": a word for people, and for `show --extract`. */
const char *entry_part_name(enum result_part part);
bool entry_part_is_text(int part);
/* As a file would have it: text without its NUL, and logs with the client's paths. */
struct span entry_part(struct whole_entry *entry, int part);
/* Appends a struct kernel_usage for each kernel of its cubin. */
void entry_kernels(const struct whole_entry *entry, struct buf *out);
/* "read", "absent" and so on. */
const char *entry_step_state(const struct trace_step *step);
/* Its client's working directory; or NULL. */
const char *entry_directory(const struct whole_entry *entry);

/* These print to standard output. The first two add spaces up to `width`, and one at the least. */
void entry_print_padded(const char *text, size_t width);
void entry_print_id(const char *id, size_t width);
/* A row's name; a kernel's, as C++ spells it. */
void entry_print_name(struct span row);
/* Seconds since 1970, as local time. */
void entry_print_time(uint64_t seconds);

#endif

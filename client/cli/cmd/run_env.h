/* The variables that put the drop-in into a process and its children. */
#ifndef CUBIND_CLIENT_CLI_CMD_RUN_ENV_H
#define CUBIND_CLIENT_CLI_CMD_RUN_ENV_H

#include <stdbool.h>

enum preload_holds {
	HOLDS_TEXT,
	HOLDS_PATH,
	HOLDS_PATHS, /* with colons between them */
	HOLDS_PROGRAM, /* a path, or a name to look for in PATH */
	HOLDS_LOG, /* a path, or a word */
	HOLDS_FOREIGN, /* it is another program's, and has been left as it was */
};

/* Those that preload_set_environment may set. The last has no name. */
extern struct preload_variable {
	const char *name;
	enum preload_holds holds;
} preload_variables[];

/*
 * Adds the drop-in to this process's LD_PRELOAD, places NVIDIA's cache, and makes the paths in
 * cubind's variables absolute, as children may change directory. Returns CLI_DONE, or CLI_FAILED
 * having said why.
 */
int preload_set_environment(bool real_paths);
/* Sets CUBIND_ONLY, if it knows all the names. Returns as above, or CLI_USAGE. */
int preload_select(void *unused, const char *names);
/* These set CUBIND_SERVICE, and add to CUBIND_WITHOUT, and return likewise. */
int preload_name_service(void *unused, const char *name);
int preload_turn_off(void *unused, const char *name);
/* Takes the drop-in out of LD_PRELOAD. */
int preload_remove(void);

#endif

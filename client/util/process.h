/* What the library needs to know of the process that it lives in. */
#ifndef CUBIND_CLIENT_UTIL_PROCESS_H
#define CUBIND_CLIENT_UTIL_PROCESS_H

#include "compiler/compiler.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

/*
 * One lock for all of the library's shared state, taken across fork so that the child finds it
 * free and the state whole. Hold it briefly, and never around I/O or dlopen.
 */
void process_lock(void);
void process_unlock(void);

/* What a child must not share with its parent. `run` is called there, under the lock. */
struct fork_reset {
	void (*run)(void);
	const struct fork_reset *next;
	bool registered;
};

/* With the lock held. May be called again for the same one. */
void process_on_fork(struct fork_reset *reset);

/* Starts a thread that takes none of the program's signals. */
bool process_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* The directory of the library or executable that holds this code; NULL if it is unknown. */
const char *process_home(void);

/* A variable's value; NULL if it is unset or empty, or the process is set-uid. */
const char *process_variable(const char *name);

/* The same for one that holds a path, with path_expand_home applied where it can be. */
const char *process_path_variable(const char *name, char scratch[PATH_MAX]);

/* Finds a file or directory that was installed in lib/cubind beside this code. */
bool process_find_installed(const char *name, char path[PATH_MAX]);

/* Reads the installed table of adapters, the first time. */
void process_load_adapters(void);

/* Set to a pid, while the compilers that this process starts are part of an entry of its own. */
#define INSIDE_VARIABLE "CUBIND_INSIDE"

/* The compilers that the drop-in caches, with commas between; all of them if it is unset. */
#define ONLY_VARIABLE "CUBIND_ONLY"

bool process_selects(const struct compiler *compiler);

/* An adapter sets it for one command, which is then cached even if it is not for CUDA. */
#define ANY_COMPILE_VARIABLE "CUBIND_ANY_COMPILE"

/* Whether a run of a program with those arguments is to go through the cache. */
bool process_selects_run(const struct compiler *compiler, char *const *arguments);

/* Moves a descriptor off the standard streams: a program that has closed them may still print. */
int process_keep_fd(int fd);

/* The last descriptors are left to a compiler in this process. NVRTC holds up to 10 at once. */
#define RESERVED_FDS 16

/* Whether no more than RESERVED_FDS are free. It opens none to find out. */
bool process_short_of_fds(void);

/* The drop-in's log: standard error, or else a file to append to. */
#define LOG_VARIABLE "CUBIND_LOG"

static inline bool log_means_stderr(const char *value)
{
	return !strcmp(value, "1") || !strcmp(value, "stderr") || !strcmp(value, "true") ||
	       !strcmp(value, "yes") || !strcmp(value, "on");
}

#endif

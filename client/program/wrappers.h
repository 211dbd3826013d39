/*
 * Tells the known tools of compiler/tools.h from wrappers. Once a wrapper has run, a result depends
 * on the whole environment, on the processor, and on each path that the wrapper was given.
 */
#ifndef CUBIND_CLIENT_PROGRAM_WRAPPERS_H
#define CUBIND_CLIENT_PROGRAM_WRAPPERS_H

#include "client/program/tracee.h"

/* Before an exec of that file. */
void wrappers_note_privilege(struct accesses *accesses, const char *path);
/* After an exec: sets the tracee's traits, and reads its arguments. */
void wrappers_note_exec(struct trace_context *context, struct tracee *tracee);
/* A wrapper is about to read that path. */
void wrappers_note_read(struct accesses *accesses, const char *path);
/* Libraries in LD_PRELOAD run inside every tool. */
void wrappers_note_preloads(struct accesses *accesses);

/* Adds the unstable variables that a wrapper's text or program names. */
void wrappers_scan(struct accesses *accesses, struct span text);
/* Whether the file is a wrapper's own, and not a shell or a library that every program loads. */
bool wrappers_own_file(const struct access *access);

#endif

/*
 * Guesses which paths the compiler will look at next, from the #include lines of a text, so that
 * one round trip to the client can answer many lookups. A wrong guess costs only time.
 */
#ifndef CUBIND_DAEMON_WORKER_PREFETCH_H
#define CUBIND_DAEMON_WORKER_PREFETCH_H

#include "proto/request.h"

/* Notes the request's include directories. */
void prefetch_begin(const struct request *request);

/* Calls `propose` for each path, the likeliest last. `text` is from `path`, and ends in a NUL. */
void prefetch_includes(const char *path, struct span text, void (*propose)(const char *path));

#endif

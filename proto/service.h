/*
 * A service is a program that has run before. A daemon leaves an empty file for each one whose
 * manifest it stores, so that a client can tell without starting a daemon.
 */
#ifndef CUBIND_PROTO_SERVICE_H
#define CUBIND_PROTO_SERVICE_H

#include <limits.h>
#include <stdbool.h>

#define SERVICE_NAME_MAX 200
#define SERVICE_MARKS "services"
/* The kind of its entry, and the name of its request. */
#define MANIFEST_LABEL "manifest"

/* `dir` is the store's. */
bool service_is_marked(const char *dir, const char *service);
/* Keeps only the latest marks, and ignores errors. */
void service_mark(const char *dir, const char *service);

#endif

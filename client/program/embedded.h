/*
 * Finds the roots whose names reach an output, and sets their `embedded`. Root 0 stands for the
 * working directory.
 *
 * nvcc's preprocessed source shows each use of __FILE__, and its PTX shows what device code holds,
 * which the output may have compressed. A source with no such files keeps all of its paths.
 */
#ifndef CUBIND_CLIENT_PROGRAM_EMBEDDED_H
#define CUBIND_CLIENT_PROGRAM_EMBEDDED_H

#include "client/program/accesses.h"

/* One of nvcc's temporary files, before it is removed. */
void embedded_scan_intermediate(struct accesses *accesses, const char *path);
void embedded_scan_output(struct accesses *accesses, const char *path, struct span contents);
/* A wrapper may do anything with the paths that it is given. */
void embedded_scan_arguments(struct root_map *roots, struct span arguments);

/* Call it last, once each root's `has_source` is known. */
void embedded_settle(struct accesses *accesses, bool uses_source_location);

#endif

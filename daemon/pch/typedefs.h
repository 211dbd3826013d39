/*
 * NVRTC precompiles only what precedes the first declaration, and generated sources such as CuPy's
 * put lines like `typedef float X;` before their costliest #include. Such a line is hoisted over:
 * it is left out of the prefix, and put back after it.
 *
 * That changes nothing if the type is built in, the line is at file scope, and the headers passed
 * over never mention the name. The probe and typedefs_tested_by show the last two.
 *
 * A `lead` is the start of a source, up to a cut, for which typedefs_can_move holds.
 */
#ifndef CUBIND_DAEMON_PCH_TYPEDEFS_H
#define CUBIND_DAEMON_PCH_TYPEDEFS_H

#include "proto/util/bytes.h"

#define TYPEDEFS_MAX 32

/* Past the end of the line if a typedef of a built-in type is all the rest of it; or NULL. */
const char *typedef_skip(const char *at);

/* Whether that text has nothing, such as a spliced line, that could make its lines be misread. */
bool typedefs_can_move(struct span lead);

/* These append text: the lead without its typedefs, and those alone. */
void typedefs_put_rest(struct span lead, struct buf *out);
void typedefs_put_lines(struct span lead, struct buf *out);

/* Appends a source that compiles only if the typedefs' names never reach the parser. */
void typedefs_put_probe(struct span lead, struct buf *out);

/* Whether the text may define, undefine or test one of the names, and so mislead the probe. */
bool typedefs_tested_by(struct span lead, struct span text);

/* Appends a line for each name and its place. A probe that passes vouches for any of these. */
void typedefs_put_names(struct span lead, struct buf *out);
bool typedefs_among(struct span lead, struct span names);

#endif

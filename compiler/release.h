/* CUDA's releases, as 100 * major + minor, and what is known of each. */
#ifndef CUBIND_COMPILER_RELEASE_H
#define CUBIND_COMPILER_RELEASE_H

#include "proto/util/bytes.h"

#define RELEASE(major, minor) (100 * (major) + (minor))
#define LTOIR_MAGIC "\xED\x43\x4E\x7F"

/*
 * The release that made some PTX, LTO-IR or OptiX IR; or 0 if it does not say. IR from a release
 * later than any known here gives the latest known.
 */
int release_of_code(struct span code);

/* Whether NVRTC's precompiled headers are known to change no result on that release. */
bool release_has_sound_pch(int release);

#endif

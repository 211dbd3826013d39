/* What a program's options ask for, wherever they come from: what to write, and whether to cache.
 */
#ifndef CUBIND_CLIENT_PROGRAM_SURVEY_H
#define CUBIND_CLIENT_PROGRAM_SURVEY_H

#include "client/program/invocation.h"

struct survey {
	struct invocation *call;
	bool real_paths; /* they all stay in the key */
	struct buf prefix_maps; /* see prefix_map.h */
};

/* `depth` is 0 for the arguments themselves. These fill in the call's outputs too, and may refuse.
 */
void survey_options(struct survey *survey, const struct request *request, int depth);
/* Options in a file, a variable or another option's value. They may be any program's. */
void survey_words(struct survey *survey, const char *text, int depth);

#endif

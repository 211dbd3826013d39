/*
 * The first release used precompiled headers with any NVRTC that has them, and did not record
 * which results they gave. Its results are those that do not name their compiler's release.
 */
#include "daemon/entry/withdrawn.h"

#include "compiler/release.h"
#include "daemon/entry/label.h"

#include <string.h>

#define FIRST_WITH_PCH RELEASE(12, 8)
/* The program from which it made them. */
#define PREFIX_PROGRAM "cubindPrefixOnly"

static int release_of_outputs(const struct result *result)
{
	int release = 0;

	for (int part = PART_PTX; !release && part < PART_COUNT; part++)
		release = release_of_code(result->parts[part]);
	return release;
}

bool entry_is_withdrawn(struct span label, const struct trace *trace, const struct result *result)
{
	if (result->release || result->status || !label_type(label)->has_source ||
	    (!trace->count && !label_has_items(label)))
		return false;
	if (strstr((const char *)result->parts[PART_LOG].data, PREFIX_PROGRAM))
		return true;

	int release = release_of_outputs(result);
	return !release || (release >= FIRST_WITH_PCH && !release_has_sound_pch(release));
}

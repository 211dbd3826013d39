#include "daemon/entry/submission.h"

#include "proto/message.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int submission_new(struct submission **out, struct span message, const struct principal *from,
		   struct why *why)
{
	struct submission *made = malloc(sizeof(*made) + message.len);

	if (!made)
		return why_set(why, -ENOMEM, "the daemon is out of memory");
	*made = (struct submission){ .refs = 1, .from = *from, .arrived_us = monotonic_us() };
	made->message = span_of(memcpy(made + 1, message.data, message.len), message.len);
	made->flags = fields_number(made->message, TAG_FLAGS, 0);
	made->library = fields_text(made->message, TAG_LIBRARY);
	made->service = fields_text(made->message, TAG_SERVICE);
	made->started_us = (int64_t)fields_number(made->message, TAG_STARTED, 0);
	fields_find(made->message, TAG_REQUEST, &made->encoded);
	int r = request_decode(&made->request, made->encoded, why);
	if (r < 0)
		free(made);
	else
		*out = made;
	return r;
}

struct submission *submission_ref(struct submission *submission)
{
	submission->refs++;
	return submission;
}

void submission_unref(struct submission *submission)
{
	if (--submission->refs)
		return;
	request_deinit(&submission->request);
	free(submission);
}

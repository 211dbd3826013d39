#include "proto/message.h"

const char *bypass_name(enum bypass reason)
{
	static const char *const names[BYPASS_COUNT] = {
		[BYPASS_NONE] = "other",
		[BYPASS_DISABLED] = "disabled",
		[BYPASS_NO_DAEMON] = "no_daemon",
		[BYPASS_BUSY] = "busy",
		[BYPASS_TOOLKIT] = "toolkit",
		[BYPASS_OPTION] = "option",
		[BYPASS_ENVIRONMENT] = "environment",
		[BYPASS_FILE] = "file",
		[BYPASS_LIMIT] = "limit",
		[BYPASS_WORKER_FAILED] = "worker_failed",
		[BYPASS_API] = "api",
		[BYPASS_TRACING] = "tracing",
		[BYPASS_CLOCK] = "clock",
		[BYPASS_UNSUPPORTED] = "unsupported",
	};

	return names[(unsigned)reason < BYPASS_COUNT ? reason : BYPASS_NONE];
}

void message_put_failure(struct buf *out, enum failure failure, const char *text)
{
	size_t frame = field_open(out, MSG_FAILURE);

	field_put_number(out, TAG_FAILURE, failure);
	field_put_text(out, TAG_MESSAGE, text);
	field_close(out, frame);
}

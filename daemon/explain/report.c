#include "daemon/explain/report.h"

#define WORDED_MAX 4
#define DIFFERENCE_MAX_LEN 400

void report_add(struct report *report, enum miss_reason reason, const char *format, ...)
{
	struct buf *words = &report->words;
	va_list args;

	if (report->count++ == 0)
		report->reason = reason;
	if (report->count > WORDED_MAX)
		return;
	buf_append_text(words, words->len ? "; " : "");

	size_t most = words->len + DIFFERENCE_MAX_LEN;
	va_start(args, format);
	buf_vprintf(words, format, args);
	va_end(args);
	if (words->len > most) {
		words->len = most;
		buf_append_text(words, "...");
	}
}

const char *report_close(struct report *report)
{
	if (report->count > WORDED_MAX)
		buf_printf(&report->words, "; and %zu more", report->count - WORDED_MAX);
	return buf_text(&report->words) ? buf_text(&report->words) : "";
}

void report_deinit(struct report *report)
{
	buf_deinit(&report->words);
	*report = (struct report){ 0 };
}

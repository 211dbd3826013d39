#include "daemon/explain/report.h"

#define WORDED_MAX 4
#define DIFFERENCE_MAX_LEN 400

void account_add(struct account *account, enum miss_reason reason, const char *format, ...)
{
	struct buf *words = &account->words;
	va_list args;

	if (account->count++ == 0)
		account->reason = reason;
	if (account->count > WORDED_MAX)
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

const char *account_close(struct account *account)
{
	if (account->count > WORDED_MAX)
		buf_printf(&account->words, "; and %zu more", account->count - WORDED_MAX);
	return buf_text(&account->words) ? buf_text(&account->words) : "";
}

void account_deinit(struct account *account)
{
	buf_deinit(&account->words);
	*account = (struct account){ 0 };
}

#include "daemon/util/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define TEXT_MAX 2048

enum style {
	STYLE_PLAIN,
	STYLE_DATED,
	STYLE_COLOUR,
	STYLE_JOURNAL,
};

const char *const log_level_names[LOG_LEVEL_COUNT] = { "error", "warn", "info", "debug" };
enum log_level log_threshold = LOG_LEVEL_INFO;

static const struct {
	int priority; /* syslog's */
	const char *label;
	const char *colour;
} looks[LOG_LEVEL_COUNT] = {
	[LOG_LEVEL_ERROR] = { 3, "error: ", "1;31" },
	[LOG_LEVEL_WARN] = { 4, "warning: ", "1;33" },
	[LOG_LEVEL_INFO] = { 6, "", "0" },
	[LOG_LEVEL_DEBUG] = { 7, "debug: ", "2" },
};

static _Atomic enum style style;

/* The variable alone does not tell: a service's children inherit it, wherever they write. */
static bool is_journal(const struct stat *st)
{
	const char *stream = getenv("JOURNAL_STREAM");
	char ours[48];

	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
	return stream && strcmp(stream, ours) == 0;
}

static bool shows_colour(void)
{
	const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(STDERR_FILENO) && !(refused && *refused) && terminal &&
	       strcmp(terminal, "dumb") != 0;
}

void log_open(void)
{
	struct stat st;

	if (fstat(STDERR_FILENO, &st) < 0)
		style = STYLE_PLAIN;
	else if (is_journal(&st))
		style = STYLE_JOURNAL;
	else if (S_ISREG(st.st_mode))
		style = STYLE_DATED;
	else
		style = shows_colour() ? STYLE_COLOUR : STYLE_PLAIN;
}

static size_t put_prefix(char *line, size_t room, enum log_level level)
{
	enum style now = style;
	size_t len = 0;

	if (now == STYLE_JOURNAL)
		return (size_t)snprintf(line, room, "<%d>", looks[level].priority);
	if (now == STYLE_COLOUR)
		return (size_t)snprintf(line, room, "cubind: \033[%sm%s\033[0m",
					looks[level].colour, looks[level].label);
	if (now == STYLE_DATED) {
		time_t seconds = time(NULL);
		struct tm date;
		if (gmtime_r(&seconds, &date))
			len = strftime(line, room, "%Y-%m-%dT%H:%M:%SZ ", &date);
	}
	return len + (size_t)snprintf(line + len, room - len, "cubind: %s", looks[level].label);
}

void log_write(enum log_level level, const char *format, ...)
{
	char text[TEXT_MAX], line[64 + 4 * TEXT_MAX];
	int error = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	char *end = line + put_prefix(line, sizeof(line), level);
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (*at >= 0x20 && *at != 0x7F && !(*at == 0xC2 && at[1] < 0xA0))
			*end++ = (char)*at;
		else
			end += snprintf(end, 5, "\\x%02x", *at);
	}
	*end++ = '\n';
	fwrite(line, 1, (size_t)(end - line), stderr);
	errno = error;
}

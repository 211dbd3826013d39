/*
 * The daemon's log: one line an event on standard error, with control characters escaped. Any
 * thread may log. The arguments of a line that is not wanted are not evaluated.
 */
#ifndef CUBIND_DAEMON_UTIL_LOG_H
#define CUBIND_DAEMON_UTIL_LOG_H

enum log_level {
	LOG_LEVEL_ERROR, /* the daemon cannot do what it is there for */
	LOG_LEVEL_WARN, /* something is wrong, and the daemon goes on */
	LOG_LEVEL_INFO, /* its state has changed */
	LOG_LEVEL_DEBUG, /* a step of ordinary work */
	LOG_LEVEL_COUNT
};

/* As `--log-level` takes them. */
extern const char *const log_level_names[LOG_LEVEL_COUNT];

/* The least grave level that is written. Set it before there are threads. */
extern enum log_level log_threshold;

#define log_at(level, ...) ((level) <= log_threshold ? log_write(level, __VA_ARGS__) : (void)0)
#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* Leaves errno as it was. */
void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Suits the lines to what standard error is now: the journal, a terminal or a file. */
void log_open(void);

#endif

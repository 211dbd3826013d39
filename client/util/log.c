#include "client/util/log.h"

#include "client/util/process.h"
#include "proto/util/bytes.h"
#include "proto/util/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* A reader that has gone away must not end the program. */
static void write_quietly(int fd, struct span line)
{
	sigset_t pipe_only, before;

	sigemptyset(&pipe_only);
	sigaddset(&pipe_only, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
	if (write(fd, line.data, line.len) < 0 && errno == EPIPE && !sigismember(&before, SIGPIPE))
		sigtimedwait(&pipe_only, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void log_line(const char *format, ...)
{
	char expanded[PATH_MAX];
	const char *where = process_path_variable(LOG_VARIABLE, expanded);
	SCOPED(buf) line = { 0 };
	va_list args;

	if (!parse_switch(where))
		return;
	buf_printf(&line, "cubind[%d]: ", getpid());
	va_start(args, format);
	buf_vprintf(&line, format, args);
	va_end(args);
	for (size_t i = 0; i < line.len; i++)
		if (line.data[i] < ' ' || line.data[i] == 0x7f)
			line.data[i] = '?';
	buf_append_text(&line, "\n");

	bool own = !log_means_stderr(where);
	int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	int fd = own ? open(where, flags, 0666) : STDERR_FILENO;
	if (fd >= 0 && !line.failed)
		write_quietly(fd, buf_span(&line));
	if (fd >= 0 && own)
		close(fd);
}

static const char *shown(const char *name)
{
	return name && *name ? name : "(no name)";
}

void log_served(const struct compiler *compiler, const char *name, enum origin origin, int status,
		uint64_t waited_us)
{
	const char *outcome = origin == ORIGIN_COMPILED	   ? "miss"
			      : origin == ORIGIN_COALESCED ? "miss, shared with another request"
							   : "hit";

	log_line("%s %s: %s, status %d, %llu us", compiler->title, shown(name), outcome, status,
		 (unsigned long long)waited_us);
}

void log_bypass(const struct compiler *compiler, const char *name, enum bypass bypass,
		const char *reason)
{
	log_line("%s %s: passed through (%s): %s", compiler->title, shown(name),
		 bypass_name(bypass), reason);
}

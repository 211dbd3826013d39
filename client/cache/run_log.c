#include "client/cache/run_log.h"

#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/location.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"
#include "proto/util/path.h"
#include "proto/util/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define LOGS_MAX 200
#define LOGS_BYTES_MAX (32 << 20)
#define LOG_BYTES_MAX (4 << 20)
#define TEXT_MAX 300
#define APPEND_FLAGS (O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

enum event_tag {
	EVENT_TAG_EVENT = 1, /* holds the others */
	EVENT_TAG_NUMBERS = 2,
	EVENT_TAG_SERVICE = 3,
	EVENT_TAG_COMPILER = 4,
	EVENT_TAG_NAME = 5,
	EVENT_TAG_CAUSE = 6,
	EVENT_TAG_ENTRY = 7,
	EVENT_TAG_PROGRAM = 8,
};

/* Has no padding, and is written as it lies. */
struct numbers {
	uint16_t origin, bypass, ahead, is_work_ahead;
	uint32_t pid, thread;
	uint64_t compile_us, waited_us;
	int64_t run_started_us, process_started_us, ended_us;
};

static char log_path[PATH_MAX];

bool run_log_directory(char dir[PATH_MAX])
{
	const char *given = process_variable("CUBIND_DIR");
	struct location place;
	struct why ignored;

	return location_prepare(&place, given, &ignored) == 0 &&
	       path_join(dir, place.dir, "runs") == 0;
}

static void name_log(void)
{
	char dir[PATH_MAX], name[24];

	snprintf(name, sizeof(name), "%016" PRIx64, run_current()->id);
	if (parse_switch(process_variable("CUBIND_DISABLE")) || !run_log_directory(dir) ||
	    path_join(log_path, dir, name) < 0)
		log_path[0] = 0;
}

static int open_log(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, name_log);
	int fd = open(log_path, APPEND_FLAGS | O_NOFOLLOW);
	if (fd < 0 && errno == ENOENT && log_path[0])
		fd = io_create_among_latest(log_path, LOGS_MAX, LOGS_BYTES_MAX);
	return fd < 0 && errno == EEXIST ? open(log_path, APPEND_FLAGS | O_NOFOLLOW) : fd;
}

/* A write past the process's limit on a file's size would end it. */
static void append(int fd, struct span events, uint64_t most)
{
	struct rlimit limit = { 0 };
	off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	if (size >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && (uint64_t)size < most &&
	    (uint64_t)size + events.len < limit.rlim_cur / 2)
		io_write(fd, events);
	io_close(&fd);
}

void run_log_add_to_tally(struct span events)
{
	const char *path = process_variable(TALLY_VARIABLE);

	if (path)
		append(open(path, APPEND_FLAGS), events, UINT64_MAX);
}

static void put_start_of(struct buf *out, enum event_tag tag, const char *text)
{
	field_put_terminated(out, tag,
			     span_of(text ? text : "", text ? strnlen(text, TEXT_MAX) : 0));
}

void run_log_add(const struct run_event *event)
{
	const struct run *run = run_current();
	SCOPED(buf) out = { 0 };
	int saved_errno = errno;

	if (!run && !process_variable(TALLY_VARIABLE))
		return;
	struct numbers numbers = {
		(uint16_t)event->origin,  (uint16_t)event->bypass, (uint16_t)event->ahead,
		event->is_work_ahead,	  (uint32_t)getpid(),	   (uint32_t)gettid(),
		event->compile_us,	  event->waited_us,	   run ? run->started_us : 0,
		run_process_started_us(), wall_clock_us()
	};
	size_t opened = field_open(&out, EVENT_TAG_EVENT);
	field_put(&out, EVENT_TAG_NUMBERS, span_of(&numbers, sizeof(numbers)));
	put_start_of(&out, EVENT_TAG_SERVICE, run ? run->service : NULL);
	put_start_of(&out, EVENT_TAG_PROGRAM, program_invocation_short_name);
	put_start_of(&out, EVENT_TAG_COMPILER, event->compiler);
	put_start_of(&out, EVENT_TAG_NAME, event->name);
	put_start_of(&out, EVENT_TAG_CAUSE, event->cause);
	field_put(&out, EVENT_TAG_ENTRY, event->entry);
	field_close(&out, opened);
	if (!out.failed)
		run_log_add_to_tally(buf_span(&out));
	if (!out.failed && run)
		append(open_log(), buf_span(&out), LOG_BYTES_MAX);
	errno = saved_errno;
}

static const char *text_in(struct span fields, enum event_tag tag)
{
	const char *text = fields_text(fields, tag);

	return text ? text : "";
}

bool run_log_next(struct reader *log, struct run_event *event)
{
	struct numbers numbers;
	struct field field;
	struct span bytes;

	do {
		if (!field_next(log, &field))
			return false;
	} while (field.tag != EVENT_TAG_EVENT ||
		 !fields_find(field.value, EVENT_TAG_NUMBERS, &bytes) ||
		 bytes.len != sizeof(numbers));
	memcpy(&numbers, bytes.data, sizeof(numbers));
	/* Sums of damaged times must not overflow. */
	const uint64_t span_mask = (UINT64_C(1) << 40) - 1;
	const int64_t time_mask = (INT64_C(1) << 53) - 1;
	*event = (struct run_event){ .origin = numbers.origin,
				     .bypass = numbers.bypass < BYPASS_COUNT ? numbers.bypass
									     : BYPASS_NONE,
				     .ahead = numbers.ahead,
				     .is_work_ahead = numbers.is_work_ahead,
				     .compiler = text_in(field.value, EVENT_TAG_COMPILER),
				     .name = text_in(field.value, EVENT_TAG_NAME),
				     .cause = text_in(field.value, EVENT_TAG_CAUSE),
				     .compile_us = numbers.compile_us & span_mask,
				     .waited_us = numbers.waited_us & span_mask,
				     .service = text_in(field.value, EVENT_TAG_SERVICE),
				     .program = text_in(field.value, EVENT_TAG_PROGRAM),
				     .reason = "",
				     .run_started_us = numbers.run_started_us & time_mask,
				     .process_started_us = numbers.process_started_us & time_mask,
				     .ended_us = numbers.ended_us & time_mask,
				     .pid = numbers.pid,
				     .thread = numbers.thread };
	fields_find(field.value, EVENT_TAG_ENTRY, &event->entry);
	return true;
}

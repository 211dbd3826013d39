#include "daemon/prefix/prefix.h"

#include "daemon/util/alloc.h"
#include "proto/limits.h"
#include "proto/util/units.h"
#include "proto/worker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PREFIXES_MAX 32
#define REPORT_BYTES_MAX 256

void prefix_unref(struct prefix *prefix)
{
	if (--prefix->refs)
		return;
	for (size_t i = 0; i < PREFIX_TRACES; i++) {
		trace_deinit(&prefix->traces[i]);
		buf_deinit(&prefix->encoded[i]);
	}
	free(prefix);
}

void prefix_drop(struct prefix *prefix)
{
	list_remove(&prefix->link);
	worker_kill(&prefix->worker);
	channel_close(&prefix->channel);
}

void prefix_touch(struct prefix *prefix)
{
	prefix->used_ms = uv_now(prefix->prefixes->loop);
	if (!list_empty(&prefix->link))
		list_append(&prefix->prefixes->all, &prefix->link);
}

void prefix_offer(struct prefix *prefix)
{
	prefix->prefixes->counters->values[COUNT_PREFIX_BUILDS] += !prefix->offered;
	prefix->offered = true;
}

/* Pages that two prefixes share count for both. */
static void make_room_for(const struct prefix *prefix)
{
	struct prefixes *prefixes = prefix->prefixes;
	size_t count = 0, variants = 0;
	uint64_t room = prefixes->config->prefix_memory;

	for (struct list *link = prefixes->all.prev; link != &prefixes->all;) {
		struct prefix *each = CONTAINER_OF(link, struct prefix, link);
		bool sibling = memcmp(each->digest, prefix->digest, DIGEST_SIZE) == 0;
		link = link->prev;
		if (count == PREFIXES_MAX || (sibling && variants == PREFIX_VARIANTS_MAX) ||
		    each->memory > room) {
			prefix_drop(each);
			continue;
		}
		count++;
		variants += sibling;
		room -= each->memory;
	}
}

/* The worker speaks once. */
static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	return type == JOB_PAUSED && len <= REPORT_BYTES_MAX &&
	       !CONTAINER_OF(channel, struct prefix, channel)->memory;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct prefix *prefix = CONTAINER_OF(channel, struct prefix, channel);

	worker_adopt(&prefix->worker, fields_number(frame->value, JOB_TAG_PID, 0));
	prefix->memory = MAX(fields_number(frame->value, JOB_TAG_MEMORY, 0), MIB);
	log_debug("a compile is kept paused after %s of headers, in %s",
		  format_size(prefix->bytes_traced).text, format_size(prefix->memory).text);
	make_room_for(prefix);
}

static void on_closed(struct channel *channel)
{
	struct prefix *prefix = CONTAINER_OF(channel, struct prefix, channel);

	prefix_drop(prefix);
	prefix_unref(prefix);
}

static void on_worker_gone(struct worker *worker, int wait_status, const char *broken)
{
	(void)wait_status;
	(void)broken;
	prefix_drop(CONTAINER_OF(worker, struct prefix, worker));
}

static bool is_kept(const struct prefixes *prefixes, const uint8_t digest[DIGEST_SIZE],
		    const struct file_proxy *proxy)
{
	list_for_each (link, &prefixes->all) {
		const struct prefix *each = CONTAINER_OF(link, struct prefix, link);
		if (memcmp(each->digest, digest, DIGEST_SIZE) == 0 &&
		    span_equal(buf_span(&each->encoded[PREFIX_USED]),
			       buf_span(&proxy->writer.steps)) &&
		    span_equal(buf_span(&each->encoded[PREFIX_UNUSED]),
			       buf_span(&proxy->unused.steps)))
			return true;
	}
	return false;
}

static bool copy_trace(struct prefix *prefix, enum prefix_trace which,
		       const struct trace_writer *writer)
{
	struct buf *encoded = &prefix->encoded[which];

	buf_append(encoded, writer->steps.data, writer->steps.len);
	return !encoded->failed && trace_decode(&prefix->traces[which], buf_span(encoded)) == 0;
}

struct prefix *prefix_new(struct prefixes *prefixes, const uint8_t digest[DIGEST_SIZE],
			  const struct file_proxy *proxy, const struct worker *paused,
			  struct channel *channel)
{
	static const struct channel_ops ops = { on_admit, on_frame, on_closed, NULL };
	int fd = -1;

	if (is_kept(prefixes, digest, proxy))
		return NULL;
	struct prefix *prefix = must(calloc(1, sizeof(*prefix)));
	*prefix = (struct prefix){ .prefixes = prefixes,
				   .refs = 1,
				   .worker.gone = on_worker_gone,
				   .bytes_traced = proxy->bytes_traced };
	memcpy(prefix->digest, digest, DIGEST_SIZE);
	if (copy_trace(prefix, PREFIX_USED, &proxy->writer) &&
	    copy_trace(prefix, PREFIX_UNUSED, &proxy->unused))
		fd = worker_fork(&prefix->worker, paused, channel);
	if (fd < 0) {
		prefix_unref(prefix);
		return NULL;
	}
	prefix->refs++;
	list_init(&prefix->link);
	list_append(&prefixes->all, &prefix->link);
	prefix_touch(prefix);
	channel_open(&prefix->channel, prefixes->loop, fd, &ops);
	return prefix;
}

void prefixes_tick(struct prefixes *prefixes)
{
	list_for_each (link, &prefixes->all) {
		struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
		if (uv_now(prefixes->loop) - prefix->used_ms > prefixes->config->prefix_timeout)
			prefix_drop(prefix);
	}
}

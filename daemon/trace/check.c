#include "daemon/trace/check.h"

#include "daemon/trace/stat_cache.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"

#include <string.h>

#define READ_BATCH 128

/* What the client has at a path. */
struct path_state {
	const char *path;
	struct stamp stamp;
	uint8_t digest[DIGEST_SIZE];
	bool has_digest;
};

void check_deinit(struct check *check)
{
	arena_deinit(&check->arena);
	table_deinit(&check->path_states, NULL);
	table_deinit(&check->identities, NULL);
	buf_deinit(&check->asked);
	*check = (struct check){ 0 };
}

void check_begin(struct check *check, const struct trace *trace, bool last)
{
	table_deinit(&check->identities, NULL);
	check->trace = trace;
	check->last = last;
	check->outline = false;
	check->step = check->prepared = 0;
	if (trace->count == 0)
		return;
	check->seen = must(arena_array(&check->arena, trace->count, sizeof(struct path_state *)));
	must_succeed(table_reserve(&check->identities, trace->count / 2));
}

static void add_to_question(struct check *check, struct path_state *path_state)
{
	buf_append(&check->asked, &path_state, sizeof(struct path_state *));
}

/* Returns false if there was nothing to ask. */
static bool send_question(struct check *check, struct connection *client, enum message_type type)
{
	struct path_state **asked = (struct path_state **)check->asked.data;
	size_t count = check->asked.len / sizeof(struct path_state *);
	struct buf frame = { .failed = check->asked.failed };

	if (count == 0 && !check->asked.failed)
		return false;
	size_t opened = field_open(&frame, type);
	for (size_t i = 0; i < count; i++)
		field_put_text(&frame, TAG_PATH, asked[i]->path);
	field_close(&frame, opened);
	connection_question(client, type, &frame);
	return true;
}

/* Gives the next batch of steps their path states, asking about the paths that are new. */
static bool ask_for_stamps(struct check *check, struct connection *client)
{
	bool guarded = client->owner->config->system && !check->outline;

	while (check->prepared < check->trace->count) {
		const struct trace_step *step = &check->trace->steps[check->prepared];
		struct span path = span_of_text(step->path);
		struct path_state *path_state = table_get(&check->path_states, path);
		bool known = path_state != NULL;
		if (!known) {
			path_state = must(arena_array(&check->arena, 1, sizeof(*path_state)));
			path_state->path = step->path;
			if (!check->last)
				must_succeed(table_add(&check->path_states, path, path_state));
			add_to_question(check, path_state);
		}
		check->seen[check->prepared++] = path_state;
		/* What is known from another trace may settle this one with no question at all. */
		if (known && check->asked.len == 0)
			break;
		if (guarded && step->digest && !user_has_supplied(client->user, step->digest))
			break;
	}
	return send_question(check, client, MSG_STAT);
}

static bool same_kind(const struct trace_step *step, const struct path_state *path_state)
{
	return path_state->stamp.kind == (step->kind == PATH_UNREAD ? PATH_FILE : step->kind);
}

static bool digest_known(struct path_state *path_state, struct connection *client)
{
	const uint8_t *digest =
		path_state->has_digest ? NULL : stat_cache_recall(client, &path_state->stamp);

	if (digest)
		memcpy(path_state->digest, digest, DIGEST_SIZE);
	path_state->has_digest |= digest != NULL;
	return path_state->has_digest;
}

static void ask_for_contents(struct check *check, struct connection *client)
{
	size_t count = 0;

	for (size_t i = check->step; i < check->prepared && count < READ_BATCH; i++) {
		const struct trace_step *step = &check->trace->steps[i];
		if (!same_kind(step, check->seen[i]))
			break;
		if (step->digest && !digest_known(check->seen[i], client)) {
			add_to_question(check, check->seen[i]);
			count++;
		}
	}
	send_question(check, client, MSG_READ);
}

static size_t first_with_identity(struct check *check, size_t index)
{
	const struct stamp *stamp = &check->seen[index]->stamp;
	struct span identity = stamp_identity(stamp);

	if (stamp->kind != PATH_FILE && stamp->kind != PATH_DIRECTORY)
		return index;
	struct path_state **first = table_get(&check->identities, identity);
	if (first)
		return (size_t)(first - check->seen);
	/* A copy, as a later answer may change the stamp. */
	identity.data = must(arena_copy(&check->arena, identity));
	must_succeed(table_add(&check->identities, identity, &check->seen[index]));
	return index;
}

enum check_outcome check_run(struct check *check, struct connection *client)
{
	for (; check->step < check->trace->count; check->step++) {
		if (check->step == check->prepared && ask_for_stamps(check, client))
			return CHECK_ASKED;

		const struct trace_step *step = &check->trace->steps[check->step];
		struct path_state *path_state = check->seen[check->step];
		if (!same_kind(step, path_state))
			return CHECK_DIFFERS;
		if (step->digest && !digest_known(path_state, client)) {
			ask_for_contents(check, client);
			return CHECK_ASKED;
		}
		if (check->outline)
			continue;
		if ((step->digest && memcmp(step->digest, path_state->digest, DIGEST_SIZE) != 0) ||
		    first_with_identity(check, check->step) != step->same_as)
			return CHECK_DIFFERS;
	}
	return CHECK_HOLDS;
}

const struct stamp *check_stamp(const struct check *check, size_t step)
{
	return &check->seen[step]->stamp;
}

const uint8_t *check_digest(const struct check *check, size_t step)
{
	return check->trace->steps[step].digest ? check->seen[step]->digest : NULL;
}

static bool take_stamps(struct path_state **asked, size_t count, struct span answer)
{
	struct span stamps;

	if (!fields_find(answer, TAG_STAMPS, &stamps) || stamps.len != count * sizeof(struct stamp))
		return false;
	for (size_t i = 0; i < count; i++)
		memcpy(&asked[i]->stamp, stamps.data + i * sizeof(struct stamp),
		       sizeof(struct stamp));
	return true;
}

static bool take_contents(struct path_state **asked, size_t count, struct connection *client,
			  struct span answer)
{
	struct reader reader = reader_of(answer);
	struct span contents;
	struct field field;
	size_t taken = 0;

	while (field_next(&reader, &field)) {
		if (field.tag != TAG_FILE)
			continue;
		if (taken == count || !stamp_split(field.value, &asked[taken]->stamp, &contents))
			return false;
		struct path_state *path_state = asked[taken++];
		path_state->has_digest = path_state->stamp.kind == PATH_FILE;
		if (path_state->has_digest)
			stat_cache_learn(client, &path_state->stamp, contents, path_state->digest);
	}
	return taken > 0 && !reader.bad;
}

bool check_take_answer(struct check *check, struct connection *client, const struct field *answer)
{
	struct path_state **asked = (struct path_state **)check->asked.data;
	size_t count = check->asked.len / sizeof(struct path_state *);

	check->asked.len = 0;
	return answer->tag == MSG_STAMPS ? take_stamps(asked, count, answer->value)
					 : take_contents(asked, count, client, answer->value);
}

uint64_t check_difference(const struct check *check)
{
	const struct trace_step *step = &check->trace->steps[check->step];
	const struct path_state *path_state = check->seen[check->step];
	uint8_t found[DIGEST_SIZE + 1] = { (uint8_t)path_state->stamp.kind };

	if (step->digest && path_state->has_digest)
		memcpy(found + 1, path_state->digest, DIGEST_SIZE);
	return short_digest_of(span_of_text(step->path), span_of(found, sizeof(found)));
}

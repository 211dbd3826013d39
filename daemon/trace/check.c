#include "daemon/trace/check.h"

#include <string.h>

#define READ_BATCH 128

/* What the client has at a path. */
struct sighting {
	const char *path;
	struct stamp stamp;
	uint8_t digest[DIGEST_SIZE];
	bool has_digest;
};

void check_deinit(struct check *check)
{
	arena_deinit(&check->arena);
	table_deinit(&check->sightings, NULL);
	table_deinit(&check->identities, NULL);
	buf_deinit(&check->asked);
	*check = (struct check){ 0 };
}

void check_begin(struct check *check, const struct trace *trace, bool last)
{
	table_deinit(&check->identities, NULL);
	check->trace = trace;
	check->last = last;
	check->step = check->prepared = 0;
	if (trace->count == 0)
		return;
	check->seen = must(arena_array(&check->arena, trace->count, sizeof(struct sighting *)));
	must_succeed(table_reserve(&check->identities, trace->count / 2));
}

static void add_to_question(struct check *check, struct sighting *sighting)
{
	buf_append(&check->asked, &sighting, sizeof(struct sighting *));
}

/* Returns false if there was nothing to ask. */
static bool send_question(struct check *check, struct client *client, enum message_type type)
{
	struct sighting **asked = (struct sighting **)check->asked.data;
	size_t count = check->asked.len / sizeof(struct sighting *);
	struct buf frame = { .failed = check->asked.failed };

	if (count == 0 && !check->asked.failed)
		return false;
	size_t opened = field_open(&frame, type);
	for (size_t i = 0; i < count; i++)
		field_put_text(&frame, TAG_PATH, asked[i]->path);
	field_close(&frame, opened);
	client_question(client, type, &frame);
	return true;
}

/* Gives the next batch of steps their sightings, asking about the paths that are new. */
static bool ask_for_stamps(struct check *check, struct client *client)
{
	bool guarded = client->owner->config->system;

	while (check->prepared < check->trace->count) {
		const struct trace_step *step = &check->trace->steps[check->prepared];
		struct span path = span_of_text(step->path);
		struct sighting *sighting = table_get(&check->sightings, path);
		bool known = sighting != NULL;
		if (!known) {
			sighting = must(arena_array(&check->arena, 1, sizeof(*sighting)));
			sighting->path = step->path;
			if (!check->last)
				must_succeed(table_add(&check->sightings, path, sighting));
			add_to_question(check, sighting);
		}
		check->seen[check->prepared++] = sighting;
		/* What is known from another trace may settle this one with no question at all. */
		if (known && check->asked.len == 0)
			break;
		if (guarded && step->digest && !user_has_supplied(client->user, step->digest))
			break;
	}
	return send_question(check, client, MSG_STAT);
}

static bool same_kind(const struct trace_step *step, const struct sighting *sighting)
{
	return sighting->stamp.kind == (step->kind == PATH_UNREAD ? PATH_FILE : step->kind);
}

static bool digest_known(struct sighting *sighting, const struct client *client)
{
	const uint8_t *digest =
		sighting->has_digest ? NULL : client_recall(client, &sighting->stamp);

	if (digest)
		memcpy(sighting->digest, digest, DIGEST_SIZE);
	sighting->has_digest |= digest != NULL;
	return sighting->has_digest;
}

static void ask_for_contents(struct check *check, struct client *client)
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
	struct sighting **first = table_get(&check->identities, identity);
	if (first)
		return (size_t)(first - check->seen);
	/* A copy, as a later answer may change the stamp. */
	identity.data = must(arena_copy(&check->arena, identity));
	must_succeed(table_add(&check->identities, identity, &check->seen[index]));
	return index;
}

enum check_outcome check_run(struct check *check, struct client *client)
{
	for (; check->step < check->trace->count; check->step++) {
		if (check->step == check->prepared && ask_for_stamps(check, client))
			return CHECK_ASKED;

		const struct trace_step *step = &check->trace->steps[check->step];
		struct sighting *sighting = check->seen[check->step];
		if (!same_kind(step, sighting))
			return CHECK_DIFFERS;
		if (step->digest && !digest_known(sighting, client)) {
			ask_for_contents(check, client);
			return CHECK_ASKED;
		}
		if ((step->digest && memcmp(step->digest, sighting->digest, DIGEST_SIZE) != 0) ||
		    first_with_identity(check, check->step) != step->same_as)
			return CHECK_DIFFERS;
	}
	return CHECK_HOLDS;
}

const struct stamp *check_stamp(const struct check *check, size_t step)
{
	return &check->seen[step]->stamp;
}

static bool take_stamps(struct sighting **asked, size_t count, struct span answer)
{
	struct span stamps;

	if (!fields_find(answer, TAG_STAMPS, &stamps) || stamps.len != count * sizeof(struct stamp))
		return false;
	for (size_t i = 0; i < count; i++)
		memcpy(&asked[i]->stamp, stamps.data + i * sizeof(struct stamp),
		       sizeof(struct stamp));
	return true;
}

static bool take_contents(struct sighting **asked, size_t count, struct client *client,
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
		struct sighting *sighting = asked[taken++];
		sighting->has_digest = sighting->stamp.kind == PATH_FILE;
		if (sighting->has_digest)
			client_learn(client, &sighting->stamp, contents, sighting->digest);
	}
	return taken > 0 && !reader.bad;
}

bool check_take_answer(struct check *check, struct client *client, const struct field *answer)
{
	struct sighting **asked = (struct sighting **)check->asked.data;
	size_t count = check->asked.len / sizeof(struct sighting *);

	check->asked.len = 0;
	return answer->tag == MSG_STAMPS ? take_stamps(asked, count, answer->value)
					 : take_contents(asked, count, client, answer->value);
}

uint64_t check_difference(const struct check *check)
{
	const struct trace_step *step = &check->trace->steps[check->step];
	const struct sighting *sighting = check->seen[check->step];
	uint8_t found[DIGEST_SIZE + 1] = { (uint8_t)sighting->stamp.kind };

	if (step->digest && sighting->has_digest)
		memcpy(found + 1, sighting->digest, DIGEST_SIZE);
	return short_digest_of(span_of_text(step->path), span_of(found, sizeof(found)));
}

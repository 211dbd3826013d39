/*
 * Well-formed frames from two clients, in any order. The daemon's own assertions must hold, and
 * nobody may get the result for a header that they have not shown.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/parts.h"

/* A variant's status is its header's place here. */
static const char *const headers[] = { NULL, "a", "b", "c" };
static const char *const sources[] = { "hit", "traced", "miss", "late" };
static void *scratch;

struct actor {
	struct peer peer;
	uid_t uid;
	unsigned shown; /* a bit for each header */
};

static void tear_down(void)
{
	parts_leave(&scratch);
}

static void act(struct actor *actor, unsigned action, unsigned choice)
{
	static const uint64_t flags[] = { 0, COMPILE_BACKGROUND | COMPILE_WANT_TRACE,
					  COMPILE_HIT_ONLY, COMPILE_AFRESH };
	static const enum message_type others[] = { MSG_HELLO, MSG_COMMAND, MSG_BYPASSED,
						    MSG_MADE };
	struct peer *peer = &actor->peer;
	struct buf fields = { 0 };

	if (action < 4) {
		put_compile(&fields, sources[choice], flags[action]);
		peer_say(peer, MSG_COMPILE, &fields);
	} else if (action == 4) {
		put_stamp(&fields, headers[choice]);
		peer_say(peer, MSG_STAMPS, &fields);
	} else if (action == 5) {
		actor->shown |= 1U << choice;
		put_contents(&fields, stamp_of(headers[choice]), headers[choice]);
		peer_say(peer, MSG_CONTENTS, &fields);
	} else if (action == 6) {
		peer_say(peer, others[choice], &fields);
	} else if (choice == 0) {
		close(peer->fd);
		peer_connect(peer, actor->uid);
	} else if (choice == 1) {
		connections_tick(&parts.connections);
	} else {
		parts_add_variant("late", headers[choice], choice);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct actor actors[2] = { { .uid = 1 }, { .uid = 2 } };

	if (!scratch) {
		parts_enter(&scratch);
		assert(chdir(scratch) == 0);
		atexit(tear_down);
	}
	parts_add_variant("hit", NULL, 0);
	parts_add_variant("traced", headers[1], 1);
	parts_add_variant("traced", headers[2], 2);
	for (size_t i = 0; i < COUNT_OF(actors); i++)
		peer_connect(&actors[i].peer, actors[i].uid);

	for (size_t i = 0; i < size && i < 64; i++) {
		struct actor *actor = &actors[data[i] & 1];
		act(actor, data[i] >> 1 & 7, data[i] >> 4 & 3);
		if (data[i] >> 6)
			parts_settle();
		for (uint32_t type; (type = peer_hear(&actor->peer));)
			assert(type != MSG_RESULT ||
			       (actor->shown | 1) & 1U << peer_status(&actor->peer));
	}

	parts_drop_clients();
	memcache_forget(&parts.memcache, &(struct store_losses){ .all = true });
	for (size_t i = 0; i < COUNT_OF(actors); i++)
		close(actors[i].peer.fd);
	return 0;
}

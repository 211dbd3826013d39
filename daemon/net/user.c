#include "daemon/net/user.h"

#include "daemon/util/alloc.h"

#include <stdlib.h>
#include <string.h>

/* A full table starts over, which costs one more reading of each file. Some 5 MB for stamps. */
#define REMEMBERED_MAX 32768
#define BYTES_PER_VALUE 160

void user_forget(struct user *user, struct table *table)
{
	user->remembered -= table->count * BYTES_PER_VALUE;
	user->memory -= table->count * BYTES_PER_VALUE;
	table_deinit(table, free);
}

void user_remember(struct user *user, struct table *table, struct span value, size_t key_len)
{
	size_t most = user->memory_limit / 4; /* The rest is for its requests. */
	void *known = table_get(table, span_of(value.data, key_len));

	if (known) {
		memcpy(known, value.data, value.len);
		return;
	}
	if (table->count >= REMEMBERED_MAX || user->remembered + BYTES_PER_VALUE > most)
		user_forget(user, table);
	if (user->remembered + BYTES_PER_VALUE > most)
		return;
	void *copy = memcpy(must(malloc(value.len)), value.data, value.len);
	must_succeed(table_add(table, span_of(copy, key_len), copy));
	user->remembered += BYTES_PER_VALUE;
	user->memory += BYTES_PER_VALUE;
}

struct user *user_get(struct table *users, struct principal principal, size_t memory_limit)
{
	struct user *user = table_get(users, span_of(&principal.id, sizeof(principal.id)));

	if (user)
		return user;
	user = must(calloc(1, sizeof(*user)));
	user->principal = principal;
	user->memory_limit = memory_limit;
	list_init(&user->in_queue);
	list_init(&user->queued[0]);
	list_init(&user->queued[1]);
	must_succeed(table_add(users, span_of(&user->principal.id, sizeof(principal.id)), user));
	return user;
}

void user_free(void *pointer)
{
	struct user *user = pointer;

	table_deinit(&user->stamps, free);
	table_deinit(&user->supplied, free);
	free(user);
}

bool user_has_supplied(const struct user *user, const uint8_t digest[DIGEST_SIZE])
{
	return table_get(&user->supplied, span_of(digest, DIGEST_SIZE)) != NULL;
}

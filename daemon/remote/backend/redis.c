/* Redis and Valkey: hiredis writes the commands and reads the replies. */
#include "daemon/remote/backend/ops.h"
#include "daemon/remote/backend/tcp.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#ifdef HAVE_HIREDIS

#include <errno.h>
#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define KEY_PREFIX "cubind:"
#define KEY_SIZE 192
#define WORDS_MAX 6
#define REPLICA_US 30000000

#define HIREDIS_FUNCTIONS(X)      \
	X(redisFormatCommandArgv) \
	X(redisFreeCommand)       \
	X(redisReaderCreate)      \
	X(redisReaderFree)        \
	X(redisReaderFeed)        \
	X(redisReaderGetReply)    \
	X(freeReplyObject)
#define HIREDIS_SYMBOL(function) LIBRARY_SYMBOL(hiredis, function)

static struct {
	HIREDIS_FUNCTIONS(LIBRARY_MEMBER)
} hiredis;

struct settings {
	const char *user;
	const char *password;
	const char *database; /* or NULL */
	const char *lifetime; /* in milliseconds; or NULL */
	struct ssl_ctx_st *tls;
};

struct redis_link {
	struct backend_conn base;
	struct tcp tcp;
	redisReader *reader;
	redisReplyObjectFunctions makers;
	bool cannot_renew; /* this user may not */
	uint64_t replica_until_us; /* a new connection has led to a replica, so reads stay on it */
};

/* One command and what came of it. */
struct redis_call {
	const char *words[WORDS_MAX]; /* up to the first NULL */
	const struct span *upload; /* the third word, where that is not text; or NULL */
	redisReply *reply;
};

static int redis_prepare(struct backend *backend, struct why *why)
{
	static const struct library_symbol symbols[] = { HIREDIS_FUNCTIONS(HIREDIS_SYMBOL) };
	struct settings *settings = arena_array(&backend->arena, 1, sizeof(*settings));
	const struct url *url = &backend->url;
	uint64_t number;

	if (!settings)
		return -ENOMEM;
	backend->settings = settings;
	if (url->query[0] || (url->path[0] && !parse_count(url->path + 1, &number)))
		return why_set(why, -EINVAL,
			       "only the number of a database may follow a Redis server's address");
	settings->database = url->path[0] ? url->path + 1 : NULL;
	if (backend->config->remote_lifetime)
		settings->lifetime =
			arena_printf(&backend->arena, "%" PRIu64, backend->config->remote_lifetime);
	settings->user = url->user;
	settings->password =
		url->password ? url->password : backend_variable(backend, "REDISCLI_AUTH", NULL);
	/* As redis-cli reads redis://secret@host. */
	if (settings->user && !settings->password) {
		settings->password = settings->user;
		settings->user = NULL;
	}

	int r = library_load(LIBRARY_SONAME("libhiredis", HIREDIS_SONAME), symbols,
			     COUNT_OF(symbols), why);
	if (r == 0 && strcmp(url->scheme, "rediss") == 0)
		r = tcp_tls_new(&settings->tls, backend->config, why);
	return r;
}

static void redis_unprepare(struct backend *backend)
{
	tcp_tls_free(((struct settings *)backend->settings)->tls);
}

static void redis_disconnect(struct backend_conn *base)
{
	struct redis_link *link = CONTAINER_OF(base, struct redis_link, base);

	if (link->reader)
		hiredis.redisReaderFree(link->reader);
	link->reader = NULL;
	tcp_close(&link->tcp);
}

/* No command here is answered with an array, and hiredis allocates whatever length one claims. */
#if HIREDIS_MAJOR >= 1
static void *refuse_array(const redisReadTask *task, size_t length)
#else
static void *refuse_array(const redisReadTask *task, int length)
#endif
{
	(void)task;
	(void)length;
	return NULL;
}

static int send_command(struct redis_link *link, struct redis_call *call)
{
	size_t lengths[WORDS_MAX];
	char *command = NULL;
	int count = 0;

	for (; count < WORDS_MAX && call->words[count]; count++)
		lengths[count] =
			call->upload && count == 2 ? call->upload->len : strlen(call->words[count]);
	long long len = hiredis.redisFormatCommandArgv(&command, count, call->words, lengths);
	if (len < 0)
		return why_set(link->base.why, -ENOMEM, "out of memory");
	int r = tcp_send(&link->tcp, span_of(command, (size_t)len));
	hiredis.redisFreeCommand(command);
	return r;
}

static int receive_reply(struct redis_link *link, struct redis_call *call)
{
	char chunk[65536];
	void *reply = NULL;

	for (size_t total = 0; !reply;) {
		ssize_t got = tcp_receive(&link->tcp, chunk, sizeof(chunk));
		if (got < 0)
			return (int)got;
		total += (size_t)got;
		if (total > LIMIT_REMOTE_OBJECT + sizeof(chunk) ||
		    hiredis.redisReaderFeed(link->reader, chunk, (size_t)got) != REDIS_OK ||
		    hiredis.redisReaderGetReply(link->reader, &reply) != REDIS_OK)
			return why_set(link->base.why, -EPROTO, "it does not answer as Redis does");
	}
	call->reply = reply;
	/* More than was asked for would be taken for the next command's reply. */
	if (link->reader->pos != link->reader->len)
		return why_set(link->base.why, -EPROTO, "it does not answer as Redis does");
	return 0;
}

static void redis_call_deinit(struct redis_call *call)
{
	if (call->reply)
		hiredis.freeReplyObject(call->reply);
	call->reply = NULL;
}

static int outcome_of(const char *error)
{
	static const struct {
		const char *code;
		int outcome;
	} outcomes[] = {
		{ "LOADING ", -EAGAIN },
		{ "BUSY ", -EAGAIN },
		{ "TRYAGAIN ", -EAGAIN },
		{ "READONLY ", BACKEND_UNWRITABLE },
		{ "MISCONF ", BACKEND_UNWRITABLE },
		{ "NOREPLICAS ", BACKEND_UNWRITABLE },
	};

	for (size_t i = 0; i < COUNT_OF(outcomes); i++)
		if (text_starts_with(error, outcomes[i].code))
			return outcomes[i].outcome;
	return BACKEND_REFUSED;
}

static int converse(struct redis_link *link, struct redis_call *call)
{
	int r = send_command(link, call);

	if (r == 0)
		r = receive_reply(link, call);
	if (r < 0 || call->reply->type != REDIS_REPLY_ERROR)
		return r;
	/* Only the error's code: its text may quote the command, and so a password. */
	int len = (int)strspn(call->reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	return why_set(link->base.why, outcome_of(call->reply->str), "it answered %s with %.*s",
		       call->words[0], len < 20 ? len : 20, call->reply->str);
}

/* `second` may be NULL. */
static int set_up(struct redis_link *link, const char *command, const char *first,
		  const char *second)
{
	SCOPED(redis_call) call = { .words = { command, first, second } };
	int r = converse(link, &call);

	return r > 0 ? -EACCES : r;
}

static int connect_link(struct redis_link *link)
{
	const struct backend *backend = link->base.backend;
	const struct settings *settings = backend->settings;

	link->reader = hiredis.redisReaderCreate();
	if (!link->reader)
		return why_set(link->base.why, -ENOMEM, "out of memory");
	link->makers = *link->reader->fn;
	link->makers.createArray = refuse_array;
	link->reader->fn = &link->makers;

	int r = tcp_open(&link->tcp, &link->base, backend->url.host,
			 backend->url.port ? backend->url.port : "6379", settings->tls);
	if (r == 0 && settings->user)
		r = set_up(link, "AUTH", settings->user, settings->password);
	else if (r == 0 && settings->password)
		r = set_up(link, "AUTH", settings->password, NULL);
	if (r == 0 && settings->database)
		r = set_up(link, "SELECT", settings->database, NULL);
	return r;
}

static bool is_on_replica(const struct redis_link *link)
{
	return monotonic_us() < link->replica_until_us;
}

static int run(struct backend_conn *base, struct redis_call *call)
{
	struct redis_link *link = CONTAINER_OF(base, struct redis_link, base);
	bool kept = link->tcp.open;
	int r = kept ? 0 : connect_link(link);

	if (r == 0)
		r = converse(link, call);
	if (!kept)
		link->replica_until_us = r == BACKEND_UNWRITABLE ? monotonic_us() + REPLICA_US : 0;
	/* Servers close idle connections; and after a failover, the address leads to another. */
	bool stale = kept && (r == -ECONNRESET ||
			      (r == BACKEND_UNWRITABLE && (call->upload || !is_on_replica(link))));
	if (r < 0 || stale)
		redis_disconnect(base);
	if (!stale)
		return r;
	redis_call_deinit(call);
	return run(base, call);
}

static const char *key_of(char key[KEY_SIZE], const char *name, const char *suffix)
{
	snprintf(key, KEY_SIZE, KEY_PREFIX "%s%s", name, suffix);
	return key;
}

static int unexpected(struct backend_conn *link, const struct redis_call *call)
{
	redis_disconnect(link);
	return why_set(link->why, -EPROTO, "it does not answer %s as Redis does", call->words[0]);
}

static const char *lifetime_of(const struct backend_conn *link)
{
	return ((const struct settings *)link->backend->settings)->lifetime;
}

/* Reading renews an entry's lifetime, unless the server is a replica or the user may only read. */
static int run_get(struct backend_conn *base, const char *key, struct redis_call *call)
{
	struct redis_link *link = CONTAINER_OF(base, struct redis_link, base);

	if (lifetime_of(base) && !link->cannot_renew && !is_on_replica(link)) {
		*call = (struct redis_call){ .words = { "GETEX", key, "PX", lifetime_of(base) } };
		int r = run(base, call);
		link->cannot_renew =
			r == BACKEND_REFUSED && text_starts_with(call->reply->str, "NOPERM");
		if (r != BACKEND_UNWRITABLE && !link->cannot_renew)
			return r;
		redis_call_deinit(call);
	}
	*call = (struct redis_call){ .words = { "GET", key } };
	return run(base, call);
}

static int redis_get(struct backend_conn *link, const char *name, struct buf *out)
{
	char key[KEY_SIZE];
	SCOPED(redis_call) call = { 0 };
	int r = run_get(link, key_of(key, name, ""), &call);

	/* A value of another type counts as one bad entry, which an upload will replace. */
	if (r == BACKEND_REFUSED && text_starts_with(call.reply->str, "WRONGTYPE"))
		return 0;
	if (r != 0)
		return r;
	if (call.reply->type != REDIS_REPLY_STRING)
		return call.reply->type == REDIS_REPLY_NIL ? BACKEND_ABSENT
							   : unexpected(link, &call);
	buf_append(out, call.reply->str, call.reply->len);
	return 0;
}

static int redis_put(struct backend_conn *link, const char *name, struct span bytes)
{
	char key[KEY_SIZE];
	SCOPED(redis_call) call = { .words = { "SET", key_of(key, name, ""),
					       (const char *)bytes.data,
					       lifetime_of(link) ? "PX" : NULL, lifetime_of(link) },
				    .upload = &bytes };
	int r = run(link, &call);

	return r == 0 && call.reply->type != REDIS_REPLY_STATUS ? unexpected(link, &call) : r;
}

/*
 * A lease has no owner's token, so a holder that overran it can drop its successor's. That costs
 * one more compile, and spares the server's administrator from having to allow scripts.
 */
static int redis_lease(struct backend_conn *link, const char *name, enum lease_action action)
{
	char key[KEY_SIZE], expiry[16];
	const struct redis_call calls[] = {
		[LEASE_TAKE] = { .words = { "SET", key, "1", "NX", "PX", expiry } },
		[LEASE_LOOK] = { .words = { "EXISTS", key } },
		[LEASE_RENEW] = { .words = { "PEXPIRE", key, expiry } },
		[LEASE_DROP] = { .words = { "DEL", key } },
	};
	SCOPED(redis_call) call = calls[action];

	key_of(key, name, ":lease");
	snprintf(expiry, sizeof(expiry), "%d", LEASE_MS);
	int r = run(link, &call);
	if (r != 0)
		return r;
	if (action == LEASE_TAKE && call.reply->type == REDIS_REPLY_NIL)
		return BACKEND_HELD;
	if (call.reply->type != (action == LEASE_TAKE ? REDIS_REPLY_STATUS : REDIS_REPLY_INTEGER))
		return unexpected(link, &call);
	return action == LEASE_LOOK && call.reply->integer ? BACKEND_HELD : 0;
}

const struct backend_ops redis_ops = {
	.link_size = sizeof(struct redis_link),
	.prepare = redis_prepare,
	.unprepare = redis_unprepare,
	.disconnect = redis_disconnect,
	.get = redis_get,
	.put = redis_put,
	.lease = redis_lease,
};

#endif

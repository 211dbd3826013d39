#include "client/rpc/connect.h"

#include "client/util/process.h"
#include "client/rpc/spawn.h"
#include "proto/message.h"
#include "proto/location.h"
#include "proto/service.h"
#include "proto/util/units.h"
#include "proto/util/path.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_MS 5000
#define SERVICE_TRIES 3

/* How long a daemon may be silent. It beats while it works, so this is no limit on a compile. */
static int timeout_ms(void)
{
	const char *text = process_variable("CUBIND_TIMEOUT");
	uint64_t ms;

	if (!text || !parse_duration(text, &ms) || ms > INT_MAX)
		return DEFAULT_TIMEOUT_MS;
	return ms < (uint64_t)2 * HEARTBEAT_MS ? 2 * HEARTBEAT_MS : (int)ms;
}

static bool trusted(uid_t uid)
{
	struct passwd entry, *found = NULL;
	char scratch[2048];

	if (uid == geteuid() || uid == 0)
		return true;
	for (const char *list = process_variable("CUBIND_TRUST_UID"); list && *list;) {
		char *rest;
		unsigned long each = strtoul(list, &rest, 10);
		if (rest == list)
			break;
		if (each == uid)
			return true;
		list = rest + strspn(rest, ", ");
	}
	getpwnam_r("cubind", &entry, scratch, sizeof(scratch), &found);
	return found && found->pw_uid == uid;
}

static int greet(struct stream *stream, const char *path, unsigned flags, unsigned *traits,
		 struct why *why)
{
	struct field reply;
	int r = stream_send_hello(stream);

	/* A daemon that turns us away says why and closes, perhaps before we have written. */
	if (r == 0 || r == -EPIPE)
		r = stream_receive(stream, &reply);
	if (r != 0)
		return why_set(why, r, "the daemon at %s does not answer: %s", path, strerror(-r));

	const char *refusal = fields_text(reply.value, TAG_MESSAGE);
	if (reply.tag == MSG_FAILURE && refusal)
		return why_set(why, -EPROTONOSUPPORT, "the daemon at %s says: %s", path, refusal);
	if (reply.tag != MSG_HELLO ||
	    (fields_number(reply.value, TAG_VERSION, 0) != PROTOCOL_VERSION &&
	     !(flags & CONNECT_ANY_VERSION)))
		return why_set(why, -EPROTONOSUPPORT,
			       "the daemon at %s is of another release; `cubinctl stop` makes way "
			       "for this one",
			       path);
	*traits = (fields_number(reply.value, TAG_SYSTEM, 0) ? DAEMON_IS_SYSTEM : 0) |
		  (fields_number(reply.value, TAG_ONLY_OWN, 0) ? DAEMON_HAS_ONLY_OWN : 0);
	return 0;
}

static int dial_path(struct stream *stream, const char *path, unsigned flags, unsigned *traits,
		     struct why *why)
{
	struct ucred peer = { 0 };
	socklen_t len = sizeof(peer);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	*stream = (struct stream){ .fd = process_keep_fd(fd) };
	int r = stream->fd < 0 ? -errno : stream_set_timeout(stream, timeout_ms());
	if (r == 0)
		r = location_connect(stream->fd, path);
	if (r == 0 && getsockopt(stream->fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
		r = -errno;

	if (r == -ENOENT || r == -ECONNREFUSED)
		r = why_set(why, -ENOENT, "no daemon is running at %s", path);
	else if (r < 0)
		r = why_set(why, r == -EINTR ? -ECONNRESET : r, "cannot connect to %s: %s", path,
			    strerror(-r));
	else if (!trusted(peer.uid))
		r = why_set(
			why, -EPERM,
			"the owner of the daemon at %s is uid %u, which is not this user, root, "
			"cubind or in CUBIND_TRUST_UID",
			path, peer.uid);
	else
		r = greet(stream, path, flags, traits, why);
	if (r < 0)
		stream_deinit(stream);
	return r;
}

static int dial_dir(struct stream *stream, const char *given, unsigned flags, unsigned *traits,
		    struct why *why)
{
	char path[PATH_MAX];
	struct location place;

	/* A directory that is given may hold another user's daemon, which we need not own. */
	int r = given ? location_locate(&place, given) : location_prepare(&place, NULL, why);
	if (r == 0)
		r = path_join(path, place.dir, SOCKET_NAME);
	if (r < 0)
		return given ? why_set(why, r, "cannot use %s: %s", given, strerror(-r)) : r;

	r = dial_path(stream, path, flags, traits, why);
	if (r != -ENOENT || flags & CONNECT_NO_START)
		return r;
	r = given ? location_prepare(&place, given, why) : 0;
	if (r == 0 && (flags & CONNECT_CHECK_START))
		return spawn_check(given, 2 * timeout_ms(), why);
	if (r == 0)
		r = spawn_daemon(place.dir, given, 2 * timeout_ms(), why);
	if (r < 0)
		return r;
	/* It was listening a moment ago, so another try may well work. */
	r = dial_path(stream, path, flags, traits, why);
	return r == -ENOENT ? -ECONNRESET : r;
}

/* A daemon that is being restarted drops those whom it has let in; its socket awaits the next. */
static bool dial_service(struct stream *stream, const char *path, unsigned flags, unsigned *traits,
			 struct why *why)
{
	int r = -ECONNRESET;

	for (int tries = 0; tries < SERVICE_TRIES && r == -ECONNRESET; tries++)
		r = dial_path(stream, path, flags, traits, why);
	return r == 0;
}

int rpc_connect(struct stream *stream, unsigned flags, unsigned *traits, struct why *why)
{
	char path[PATH_MAX];
	const char *socket_path = process_path_variable("CUBIND_SOCKET", path);
	const char *runtime = process_variable("XDG_RUNTIME_DIR");
	const char *dir = process_variable("CUBIND_DIR");

	*stream = (struct stream){ .fd = -1 };
	if (socket_path && !(flags & CONNECT_OWN))
		return dial_path(stream, socket_path, flags, traits, why);
	if (!dir && !(flags & CONNECT_OWN) &&
	    dial_service(stream, SYSTEM_SOCKET, flags, traits, why))
		return 0;
	if (!dir && runtime && runtime[0] == '/' &&
	    path_join(path, runtime, "cubind/" SOCKET_NAME) == 0 &&
	    dial_service(stream, path, flags, traits, why))
		return 0;
	return dial_dir(stream, dir, flags, traits, why);
}

static bool find_own_dir(struct location *place)
{
	const char *given = process_variable("CUBIND_DIR");
	struct why ignored;

	return (given ? location_locate(place, given) : location_prepare(place, NULL, &ignored)) ==
	       0;
}

bool rpc_start_may_pay(const char *service)
{
	struct location place;

	return process_variable("CUBIND_REMOTE") || process_variable("CUBIND_BUNDLE") ||
	       (find_own_dir(&place) && service_is_marked(place.dir, service));
}

static bool exists_in(const char *dir, const char *name)
{
	char path[PATH_MAX];

	return dir && path_join(path, dir, name) == 0 && access(path, F_OK) == 0;
}

bool rpc_socket_exists(void)
{
	struct location place;

	return process_variable("CUBIND_SOCKET") ||
	       (!process_variable("CUBIND_DIR") &&
		(access(SYSTEM_SOCKET, F_OK) == 0 ||
		 exists_in(process_variable("XDG_RUNTIME_DIR"), "cubind/" SOCKET_NAME))) ||
	       (find_own_dir(&place) && exists_in(place.dir, SOCKET_NAME));
}

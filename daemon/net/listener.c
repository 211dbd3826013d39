#include "daemon/net/listener.h"

#include "daemon/util/alloc.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <stdio.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64

struct acceptor {
	uv_poll_t poll;
	struct listener *listener;
	int fd;
};

static void turn_away(struct listener *listener, int fd, enum failure failure, const char *text)
{
	SCOPED(buf) frame = { 0 };

	log_debug("turned a client away: %s", text);
	listener->connections->counters->values[COUNT_REFUSED]++;
	message_put_failure(&frame, failure, text);
	send(fd, frame.data, frame.len, MSG_NOSIGNAL);
	close(fd);
}

/*
 * Closes an idle connection of that user's, or else of anybody's. It costs its owner nothing but
 * a reconnect. Failing that, one goes from a user who has more than `user` would have.
 */
static bool make_room(struct listener *listener, const struct user *user, bool own_only)
{
	struct connection *greedy = NULL;

	list_for_each (link, &listener->connections->all) {
		struct connection *client = CONTAINER_OF(link, struct connection, link);
		if (client->channel.closing || (own_only && client->user != user))
			continue;
		if (connection_is_idle(client)) {
			connection_close(client);
			return true;
		}
		if (client->user->connections >
		    (greedy ? greedy->user->connections : user->connections + 1))
			greedy = client;
	}
	if (greedy)
		connection_close(greedy);
	return greedy != NULL;
}

static void admit(struct listener *listener, int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0 ||
	    (!listener->config->system && peer.uid != geteuid() && peer.uid != 0)) {
		turn_away(listener, fd, FAILURE_DENIED,
			  "it serves only its owner; a shared daemon needs --system");
		return;
	}
	log_debug("pid %d of uid %u has connected", peer.pid, peer.uid);
	struct user *user = user_get(&listener->connections->users,
				     config_principal_for(listener->config, peer.uid),
				     listener->config->user_memory);
	if (user->connections >= listener->config->user_connections &&
	    !make_room(listener, user, true))
		turn_away(listener, fd, FAILURE_BUSY,
			  "this user has too many connections (--user-connections)");
	else if (listener->connections->count >= listener->client_limit &&
		 !make_room(listener, user, false))
		turn_away(listener, fd, FAILURE_BUSY, "it has too many connections (ulimit -n)");
	else
		connection_open(listener->connections, fd, user);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
	struct acceptor *acceptor = poll->data;

	(void)events;
	for (int i = 0; status == 0 && i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(acceptor->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (fd >= 0) {
			admit(acceptor->listener, fd);
			continue;
		}
		/* Out of descriptors, the socket would stay readable and spin the loop. */
		if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
			uv_poll_stop(poll);
		break;
	}
}

static void on_acceptor_closed(uv_handle_t *handle)
{
	free(handle->data);
}

void listener_close(struct listener *listener)
{
	struct stat st;

	if (!listener->acceptor)
		return;
	if (!listener->inherited && lstat(listener->path, &st) == 0 && st.st_ino == listener->inode)
		unlink(listener->path);
	uv_close((uv_handle_t *)&listener->acceptor->poll, on_acceptor_closed);
	close(listener->acceptor->fd);
	listener->acceptor = NULL;
}

static int clear_the_way(const struct listener *listener, struct why *why)
{
	const char *path = listener->path;
	char parent[PATH_MAX];
	struct stat st;

	memcpy(parent, path, sizeof(parent));
	path_strip_last(parent);
	if (mkdir(parent, 0700) == 0 && listener->config->system)
		chmod(parent, 0755);
	if (lstat(path, &st) < 0)
		return 0;
	/* In our own directory, whatever has that name is left over. */
	if (listener->config->socket && !S_ISSOCK(st.st_mode))
		return why_set(why, -EEXIST, "%s exists and is not a socket", path);
	if (listener->config->socket && location_listening(path))
		return why_set(why, -EADDRINUSE, "something is listening on %s already", path);
	unlink(path);
	return 0;
}

/* So that clients who know only the directory find a daemon that listens elsewhere. */
static void link_from_dir(const struct listener *listener)
{
	struct stat st;

	if (fstatat(listener->dir_fd, SOCKET_NAME, &st, 0) == 0 && st.st_ino == listener->inode)
		return;
	unlinkat(listener->dir_fd, SOCKET_NAME, 0);
	if (symlinkat(listener->path, listener->dir_fd, SOCKET_NAME) < 0)
		log_warn("cannot link to the socket from %s: %s", listener->dir, strerror(errno));
}

static void start_accepting(struct listener *listener, int fd)
{
	struct acceptor *acceptor = listener->acceptor = must(calloc(1, sizeof(*acceptor)));

	link_from_dir(listener);
	acceptor->listener = listener;
	acceptor->fd = fd;
	acceptor->poll.data = acceptor;
	must_succeed(uv_poll_init(listener->connections->loop, &acceptor->poll, fd));
	must_succeed(uv_poll_start(&acceptor->poll, UV_READABLE, on_connection));
}

static int bind_socket(struct listener *listener, struct why *why)
{
	struct stat st = { 0 };
	int r = clear_the_way(listener, why);
	if (r < 0)
		return r;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	r = fd < 0 ? -errno : location_bind(fd, listener->path);
	if (r == 0 && (chmod(listener->path, listener->config->system ? 0666 : 0600) < 0 ||
		       lstat(listener->path, &st) < 0 || listen(fd, SOMAXCONN) < 0))
		r = -errno;
	if (r < 0) {
		io_close(&fd);
		return why_set(why, r, "cannot listen on %s: %s", listener->path, strerror(-r));
	}
	listener->inode = st.st_ino;
	start_accepting(listener, fd);
	return 0;
}

static void adopt_socket(struct listener *listener, int fd, const char *path)
{
	const char *named = listener->config->socket;
	struct stat st = { 0 };

	snprintf(listener->path, sizeof(listener->path), "%s", path);
	if (named && strcmp(named, listener->path) != 0 && strcmp(named, SYSTEM_SOCKET) != 0)
		log_warn("not listening on %s, as a socket was passed; change its ListenStream=",
			 named);
	lstat(listener->path, &st);
	listener->inode = st.st_ino;
	listener->inherited = true;
	start_accepting(listener, fd);
}

int listener_listen(struct listener *listener, int passed_fd, const char *passed_path,
		    struct why *why)
{
	struct rlimit files = { 1024, 1024 };

	getrlimit(RLIMIT_NOFILE, &files);
	uint64_t reserved = 64 + 4 * listener->config->workers + listener->config->bundles.count +
			    (listener->config->system ? CONTAINERS_MAX : 0);
	listener->client_limit =
		files.rlim_cur > 2 * reserved ? files.rlim_cur - reserved : files.rlim_cur / 3 + 1;

	if (passed_fd >= 0) {
		adopt_socket(listener, passed_fd, passed_path);
		return 0;
	}
	int r = listener->config->socket ? path_absolute(listener->path, listener->config->socket)
					 : path_join(listener->path, listener->dir, SOCKET_NAME);
	return r < 0 ? why_set(why, r, "the socket's path is too long")
		     : bind_socket(listener, why);
}

void listener_tick(struct listener *listener)
{
	if (!uv_is_active((uv_handle_t *)&listener->acceptor->poll))
		uv_poll_start(&listener->acceptor->poll, UV_READABLE, on_connection);
}

bool listener_check_socket(struct listener *listener, ino_t seen)
{
	struct why why;

	/* A passed socket's file need not be in our view at all. */
	if (!listener->inode || seen == listener->inode)
		return true;
	listener_close(listener);
	if (listener->inherited)
		why_set(&why, 0, "the socket %s was deleted or replaced", listener->path);
	else if (bind_socket(listener, &why) == 0)
		return true;
	log_error("%s; stopping", why.text);
	return false;
}

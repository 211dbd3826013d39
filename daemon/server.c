#include "daemon/server.h"

#include "daemon/client.h"
#include "daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64

struct listener {
	uv_poll_t poll;
	struct daemon *daemon;
	int fd;
};

static void turn_away(struct daemon *daemon, int fd, enum failure failure, const char *text)
{
	struct buf frame = { 0 };

	log_debug("turned a client away: %s", text);
	daemon->counters.values[COUNT_REFUSED]++;
	message_put_failure(&frame, failure, text);
	send(fd, frame.data, frame.len, MSG_NOSIGNAL);
	buf_deinit(&frame);
	close(fd);
}

/*
 * Closes an idle connection of that user's, or else of anybody's. It costs its owner nothing but
 * a reconnect. Failing that, one goes from a user who has more than `user` would have.
 */
static bool make_room(struct daemon *daemon, const struct user *user, bool own_only)
{
	struct client *greedy = NULL;

	list_for_each (link, &daemon->server.clients) {
		struct client *client = CONTAINER_OF(link, struct client, link);
		if (client->channel.closing || (own_only && client->user != user))
			continue;
		if (client_is_idle(client)) {
			client_close(client);
			return true;
		}
		if (client->user->connections >
		    (greedy ? greedy->user->connections : user->connections + 1))
			greedy = client;
	}
	if (greedy)
		client_close(greedy);
	return greedy != NULL;
}

static void admit(struct daemon *daemon, int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0 ||
	    (!daemon->config.system && peer.uid != geteuid() && peer.uid != 0)) {
		turn_away(daemon, fd, FAILURE_DENIED,
			  "it serves only its owner; a shared daemon needs --system");
		return;
	}
	log_debug("pid %d of uid %u has connected", peer.pid, peer.uid);
	struct user *user = user_get(&daemon->users, peer.uid, daemon->config.user_memory);
	if (user->connections >= daemon->config.user_connections && !make_room(daemon, user, true))
		turn_away(daemon, fd, FAILURE_BUSY,
			  "this user has too many connections (--user-connections)");
	else if (daemon->server.client_count >= daemon->server.client_limit &&
		 !make_room(daemon, user, false))
		turn_away(daemon, fd, FAILURE_BUSY, "it has too many connections (ulimit -n)");
	else
		client_open(daemon, fd, user);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
	struct listener *listener = poll->data;

	(void)events;
	for (int i = 0; status == 0 && i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (fd >= 0) {
			admit(listener->daemon, fd);
			continue;
		}
		/* Out of descriptors, the socket would stay readable and spin the loop. */
		if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
			uv_poll_stop(poll);
		break;
	}
}

static void on_listener_closed(uv_handle_t *handle)
{
	free(handle->data);
}

static bool socket_file_is_ours(const struct server *server)
{
	struct stat st;

	return lstat(server->path, &st) == 0 && st.st_ino == server->inode;
}

static void stop_listening(struct server *server)
{
	if (!server->listener)
		return;
	if (!server->inherited && socket_file_is_ours(server))
		unlink(server->path);
	uv_close((uv_handle_t *)&server->listener->poll, on_listener_closed);
	close(server->listener->fd);
	server->listener = NULL;
}

static int clear_the_way(const struct daemon *daemon, struct why *why)
{
	const char *path = daemon->server.path;
	char parent[PATH_MAX];
	struct stat st;

	memcpy(parent, path, sizeof(parent));
	path_strip_last(parent);
	if (mkdir(parent, 0700) == 0 && daemon->config.system)
		chmod(parent, 0755);
	if (lstat(path, &st) < 0)
		return 0;
	/* In our own directory, whatever has that name is left over. */
	if (daemon->config.socket && !S_ISSOCK(st.st_mode))
		return why_set(why, -EEXIST, "%s exists and is not a socket", path);
	if (daemon->config.socket && place_listening(path))
		return why_set(why, -EADDRINUSE, "something is listening on %s already", path);
	unlink(path);
	return 0;
}

/* So that clients who know only the directory find a daemon that listens elsewhere. */
static void link_from_dir(const struct daemon *daemon)
{
	struct stat st;

	if (fstatat(daemon->dir_fd, SOCKET_NAME, &st, 0) == 0 && st.st_ino == daemon->server.inode)
		return;
	unlinkat(daemon->dir_fd, SOCKET_NAME, 0);
	if (symlinkat(daemon->server.path, daemon->dir_fd, SOCKET_NAME) < 0)
		log_warn("cannot link to the socket from %s: %s", daemon->place.dir,
			 strerror(errno));
}

static void start_accepting(struct daemon *daemon, int fd)
{
	struct listener *listener = daemon->server.listener = must(calloc(1, sizeof(*listener)));

	link_from_dir(daemon);
	listener->daemon = daemon;
	listener->fd = fd;
	listener->poll.data = listener;
	must_succeed(uv_poll_init(&daemon->loop, &listener->poll, fd));
	must_succeed(uv_poll_start(&listener->poll, UV_READABLE, on_connection));
}

static int bind_socket(struct daemon *daemon, struct why *why)
{
	struct server *server = &daemon->server;
	struct stat st = { 0 };
	int r = clear_the_way(daemon, why);
	if (r < 0)
		return r;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	r = fd < 0 ? -errno : place_bind(fd, server->path);
	if (r == 0 && (chmod(server->path, daemon->config.system ? 0666 : 0600) < 0 ||
		       lstat(server->path, &st) < 0 || listen(fd, SOMAXCONN) < 0))
		r = -errno;
	if (r < 0) {
		if (fd >= 0)
			close(fd);
		return why_set(why, r, "cannot listen on %s: %s", server->path, strerror(-r));
	}
	server->inode = st.st_ino;
	start_accepting(daemon, fd);
	return 0;
}

static void adopt_socket(struct daemon *daemon)
{
	struct server *server = &daemon->server;
	struct service *service = &daemon->service;
	const char *named = daemon->config.socket;
	struct stat st = { 0 };

	memcpy(server->path, service->listen_path, sizeof(service->listen_path));
	if (named && strcmp(named, server->path) != 0 && strcmp(named, SYSTEM_SOCKET) != 0)
		log_warn("not listening on %s, as a socket was passed; change its ListenStream=",
			 named);
	lstat(server->path, &st);
	server->inode = st.st_ino;
	server->inherited = true;
	start_accepting(daemon, service->listen_fd);
	service->listen_fd = -1;
}

int server_listen(struct daemon *daemon, struct why *why)
{
	struct server *server = &daemon->server;
	struct rlimit files = { 1024, 1024 };

	getrlimit(RLIMIT_NOFILE, &files);
	uint64_t reserved = 64 + 4 * daemon->config.workers + daemon->config.bundles.count;
	server->client_limit =
		files.rlim_cur > 2 * reserved ? files.rlim_cur - reserved : files.rlim_cur / 3 + 1;

	if (daemon->service.listen_fd >= 0) {
		adopt_socket(daemon);
		return 0;
	}
	int r = daemon->config.socket ? path_absolute(server->path, daemon->config.socket)
				      : path_join(server->path, daemon->place.dir, SOCKET_NAME);
	return r < 0 ? why_set(why, r, "the socket's path is too long") : bind_socket(daemon, why);
}

void server_tick(struct daemon *daemon)
{
	struct server *server = &daemon->server;

	list_for_each (link, &server->clients)
		client_tick(CONTAINER_OF(link, struct client, link));
	if (!uv_is_active((uv_handle_t *)&server->listener->poll))
		uv_poll_start(&server->listener->poll, UV_READABLE, on_connection);
}

void server_check_socket(struct daemon *daemon, ino_t seen)
{
	struct server *server = &daemon->server;
	struct why why;

	/* A passed socket's file need not be in our view at all. */
	if (!server->inode || seen == server->inode)
		return;
	stop_listening(server);
	if (server->inherited)
		why_set(&why, 0, "the socket %s was deleted or replaced", server->path);
	else if (bind_socket(daemon, &why) == 0)
		return;
	log_error("%s; stopping", why.text);
	daemon_stop(daemon);
}

void server_close(struct daemon *daemon)
{
	stop_listening(&daemon->server);
	list_for_each (link, &daemon->server.clients)
		client_close(CONTAINER_OF(link, struct client, link));
}

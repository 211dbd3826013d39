#include "daemon/net/listener.h"

#include <stdio.h>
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
	struct server *server;
	int fd;
};

static void turn_away(struct server *server, int fd, enum failure failure, const char *text)
{
	struct buf frame = { 0 };

	log_debug("turned a client away: %s", text);
	server->clients->counters->values[COUNT_REFUSED]++;
	message_put_failure(&frame, failure, text);
	send(fd, frame.data, frame.len, MSG_NOSIGNAL);
	buf_deinit(&frame);
	close(fd);
}

/*
 * Closes an idle connection of that user's, or else of anybody's. It costs its owner nothing but
 * a reconnect. Failing that, one goes from a user who has more than `user` would have.
 */
static bool make_room(struct server *server, const struct user *user, bool own_only)
{
	struct client *greedy = NULL;

	list_for_each (link, &server->clients->all) {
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

static void admit(struct server *server, int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0 ||
	    (!server->clients->config->system && peer.uid != geteuid() && peer.uid != 0)) {
		turn_away(server, fd, FAILURE_DENIED,
			  "it serves only its owner; a shared daemon needs --system");
		return;
	}
	log_debug("pid %d of uid %u has connected", peer.pid, peer.uid);
	struct user *user =
		user_get(&server->clients->users, peer.uid, server->clients->config->user_memory);
	if (user->connections >= server->clients->config->user_connections &&
	    !make_room(server, user, true))
		turn_away(server, fd, FAILURE_BUSY,
			  "this user has too many connections (--user-connections)");
	else if (server->clients->count >= server->client_limit && !make_room(server, user, false))
		turn_away(server, fd, FAILURE_BUSY, "it has too many connections (ulimit -n)");
	else
		client_open(server->clients, fd, user);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
	struct listener *listener = poll->data;

	(void)events;
	for (int i = 0; status == 0 && i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (fd >= 0) {
			admit(listener->server, fd);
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

void server_close(struct server *server)
{
	if (!server->listener)
		return;
	if (!server->inherited && socket_file_is_ours(server))
		unlink(server->path);
	uv_close((uv_handle_t *)&server->listener->poll, on_listener_closed);
	close(server->listener->fd);
	server->listener = NULL;
}

static int clear_the_way(const struct server *server, struct why *why)
{
	const char *path = server->path;
	char parent[PATH_MAX];
	struct stat st;

	memcpy(parent, path, sizeof(parent));
	path_strip_last(parent);
	if (mkdir(parent, 0700) == 0 && server->clients->config->system)
		chmod(parent, 0755);
	if (lstat(path, &st) < 0)
		return 0;
	/* In our own directory, whatever has that name is left over. */
	if (server->clients->config->socket && !S_ISSOCK(st.st_mode))
		return why_set(why, -EEXIST, "%s exists and is not a socket", path);
	if (server->clients->config->socket && place_listening(path))
		return why_set(why, -EADDRINUSE, "something is listening on %s already", path);
	unlink(path);
	return 0;
}

/* So that clients who know only the directory find a daemon that listens elsewhere. */
static void link_from_dir(const struct server *server)
{
	struct stat st;

	if (fstatat(server->dir_fd, SOCKET_NAME, &st, 0) == 0 && st.st_ino == server->inode)
		return;
	unlinkat(server->dir_fd, SOCKET_NAME, 0);
	if (symlinkat(server->path, server->dir_fd, SOCKET_NAME) < 0)
		log_warn("cannot link to the socket from %s: %s", server->dir, strerror(errno));
}

static void start_accepting(struct server *server, int fd)
{
	struct listener *listener = server->listener = must(calloc(1, sizeof(*listener)));

	link_from_dir(server);
	listener->server = server;
	listener->fd = fd;
	listener->poll.data = listener;
	must_succeed(uv_poll_init(server->clients->loop, &listener->poll, fd));
	must_succeed(uv_poll_start(&listener->poll, UV_READABLE, on_connection));
}

static int bind_socket(struct server *server, struct why *why)
{
	struct stat st = { 0 };
	int r = clear_the_way(server, why);
	if (r < 0)
		return r;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	r = fd < 0 ? -errno : place_bind(fd, server->path);
	if (r == 0 && (chmod(server->path, server->clients->config->system ? 0666 : 0600) < 0 ||
		       lstat(server->path, &st) < 0 || listen(fd, SOMAXCONN) < 0))
		r = -errno;
	if (r < 0) {
		if (fd >= 0)
			close(fd);
		return why_set(why, r, "cannot listen on %s: %s", server->path, strerror(-r));
	}
	server->inode = st.st_ino;
	start_accepting(server, fd);
	return 0;
}

static void adopt_socket(struct server *server, int fd, const char *path)
{
	const char *named = server->clients->config->socket;
	struct stat st = { 0 };

	snprintf(server->path, sizeof(server->path), "%s", path);
	if (named && strcmp(named, server->path) != 0 && strcmp(named, SYSTEM_SOCKET) != 0)
		log_warn("not listening on %s, as a socket was passed; change its ListenStream=",
			 named);
	lstat(server->path, &st);
	server->inode = st.st_ino;
	server->inherited = true;
	start_accepting(server, fd);
}

int server_listen(struct server *server, int passed_fd, const char *passed_path, struct why *why)
{
	struct rlimit files = { 1024, 1024 };

	getrlimit(RLIMIT_NOFILE, &files);
	uint64_t reserved =
		64 + 4 * server->clients->config->workers + server->clients->config->bundles.count;
	server->client_limit =
		files.rlim_cur > 2 * reserved ? files.rlim_cur - reserved : files.rlim_cur / 3 + 1;

	if (passed_fd >= 0) {
		adopt_socket(server, passed_fd, passed_path);
		return 0;
	}
	int r = server->clients->config->socket
			? path_absolute(server->path, server->clients->config->socket)
			: path_join(server->path, server->dir, SOCKET_NAME);
	return r < 0 ? why_set(why, r, "the socket's path is too long") : bind_socket(server, why);
}

void server_tick(struct server *server)
{

	if (!uv_is_active((uv_handle_t *)&server->listener->poll))
		uv_poll_start(&server->listener->poll, UV_READABLE, on_connection);
}

bool server_check_socket(struct server *server, ino_t seen)
{
	struct why why;

	/* A passed socket's file need not be in our view at all. */
	if (!server->inode || seen == server->inode)
		return true;
	server_close(server);
	if (server->inherited)
		why_set(&why, 0, "the socket %s was deleted or replaced", server->path);
	else if (bind_socket(server, &why) == 0)
		return true;
	log_error("%s; stopping", why.text);
	return false;
}

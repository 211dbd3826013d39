/* cubinctl metrics: serves Prometheus over HTTP, so that the daemon need not face a network. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/stats.h"
#include "client/rpc/connect.h"
#include "proto/util/dynlib.h"
#include "proto/util/url.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef HAVE_MICROHTTPD

#include <microhttpd.h>

#define IDLE_SECONDS 30
#define CONNECTIONS_MAX 64

/* Loaded here and not at every start, which would slow `cubinctl run`. */
#define MHD_FUNCTIONS(X)                   \
	X(MHD_start_daemon)                \
	X(MHD_stop_daemon)                 \
	X(MHD_create_response_from_buffer) \
	X(MHD_add_response_header)         \
	X(MHD_queue_response)              \
	X(MHD_destroy_response)
#define MHD_SYMBOL(function) LIBRARY_SYMBOL(mhd, function)

static struct {
	MHD_FUNCTIONS(LIBRARY_MEMBER)
} mhd;

/* A scrape does not undo a `cubinctl stop` by starting another daemon. */
static void write_metrics(FILE *to)
{
	struct command command = { .name = "stats", .connect_flags = CONNECT_NO_START };
	SCOPED(buf) storage = { 0 }, state = { 0 };
	struct stats stats;
	struct span reply;
	struct why ignored;
	bool up = rpc_command(&command, &storage, &reply, &ignored) == 0;

	if (up)
		stats_read(&stats, reply, &state);
	stats_write_metrics(to, up ? &stats : NULL);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **state)
{
	unsigned status = MHD_HTTP_OK;
	char *body = NULL;
	size_t len = 0;
	FILE *to = open_memstream(&body, &len);

	(void)context, (void)version, (void)upload, (void)upload_size, (void)state;
	if (!to)
		return MHD_NO;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		status = MHD_HTTP_METHOD_NOT_ALLOWED;
	else if (strcmp(path, "/metrics") != 0)
		status = MHD_HTTP_NOT_FOUND;
	if (status == MHD_HTTP_OK)
		write_metrics(to);
	else
		fputs("Ask for GET /metrics.\n", to);
	struct MHD_Response *response =
		fclose(to) == 0
			? mhd.MHD_create_response_from_buffer(len, body, MHD_RESPMEM_MUST_COPY)
			: NULL;
	free(body);
	if (!response)
		return MHD_NO;
	mhd.MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				    "text/plain; version=0.0.4; charset=utf-8");
	enum MHD_Result queued = mhd.MHD_queue_response(connection, status, response);
	mhd.MHD_destroy_response(response);
	return queued;
}

/* Takes over the socket, and returns on SIGINT or SIGTERM. */
static int serve(int listener)
{
	static const struct library_symbol symbols[] = { MHD_FUNCTIONS(MHD_SYMBOL) };
	struct why why;
	sigset_t ending;
	int number;

	if (library_load("libmicrohttpd.so.12", symbols, COUNT_OF(symbols), &why) < 0)
		return cli_fail("this command cannot run: %s", why.text);
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	struct MHD_Daemon *server = mhd.MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, answer, NULL, MHD_OPTION_LISTEN_SOCKET,
		listener, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX, MHD_OPTION_END);
	if (!server)
		return cli_fail("cannot start the HTTP server");
	sigwait(&ending, &number);
	mhd.MHD_stop_daemon(server);
	return CLI_DONE;
}

#else

static int serve(int listener)
{
	close(listener);
	return cli_fail("this command needs libmicrohttpd, which this build was made without");
}

#endif

/* Returns a listening socket, or -errno. */
static int listen_at(const struct url *url, struct why *why)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
	int error = getaddrinfo(url->host, url->port, &hints, &found);

	if (error)
		return why_set(why, -EADDRNOTAVAIL, "%s", gai_strerror(error));
	int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), r = fd;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		r = why_set(why, -errno, "%s", strerror(errno));
	if (r < 0 && fd >= 0)
		close(fd);
	freeaddrinfo(found);
	return r;
}

static int listen_and_serve(const char *address)
{
	SCOPED(arena) arena = { 0 };
	char text[512];
	struct url url;
	struct why why;
	int status, fd;

	snprintf(text, sizeof(text), "http://%s%s", *address == ':' ? "0.0.0.0" : "", address);
	if (url_parse(&url, text, &arena, &why) < 0 || !url.port || *url.path || *url.query)
		status = cli_usage_error("--listen takes HOST:PORT or :PORT, not \"%s\"", address);
	else if ((fd = listen_at(&url, &why)) < 0)
		status = cli_fail("cannot listen at %s: %s", address, why.text);
	else
		status = serve(fd);
	return status;
}

static int run_metrics(int argc, char **argv)
{
	const char *address = NULL;
	const struct cli_flag flags[] = {
		{ "listen", CLI_TEXT, .target = &address },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, 0);
	return address ? listen_and_serve(address) : cli_usage_error("--listen is missing");
}

const struct cli_command cli_metrics = {
	.name = "metrics",
	.usage = "--listen ADDRESS",
	.summary = "Serve the daemon's figures to Prometheus",
	.help = "They are at /metrics, until SIGINT or SIGTERM. While no daemon answers, cubind_up "
		"is "
		"0.\n\n"
		"  --listen ADDRESS   HOST:PORT; or :PORT, for all of this machine's IPv4 "
		"addresses\n"
		"\nExample: cubinctl metrics --listen 127.0.0.1:9464\n",
	.run = run_metrics,
};

#include "daemon/remote/backend/tcp.h"

#include "daemon/remote/backend/ops.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEND_STEP (256 << 10)
/* An address that is silent for this long has the next one tried beside it. */
#define HEAD_START_US 200000
#define ADDRESSES_MAX 16

#define SSL_FUNCTIONS(X)                          \
	X(TLS_client_method)                      \
	X(SSL_CTX_new)                            \
	X(SSL_CTX_free)                           \
	X(SSL_CTX_ctrl)                           \
	X(SSL_CTX_set_verify)                     \
	X(SSL_CTX_set_default_verify_paths)       \
	X(SSL_CTX_load_verify_locations)          \
	X(SSL_CTX_use_certificate_chain_file)     \
	X(SSL_CTX_use_PrivateKey_file)            \
	X(SSL_CTX_set_default_passwd_cb_userdata) \
	X(SSL_new)                                \
	X(SSL_free)                               \
	X(SSL_ctrl)                               \
	X(SSL_set_fd)                             \
	X(SSL_get0_param)                         \
	X(SSL_connect)                            \
	X(SSL_read)                               \
	X(SSL_write)                              \
	X(SSL_get_error)                          \
	X(SSL_get_verify_result)
#define SSL_SYMBOL(function) LIBRARY_SYMBOL(ssl, function)

#if OPENSSL_VERSION_NUMBER >= 0x30000000L
#define SSL_SONAME LIBRARY_SONAME("libssl", OPENSSL_SHLIB_VERSION)
#else
#define SSL_SONAME "libssl.so." SHLIB_VERSION_NUMBER
#endif

static struct {
	SSL_FUNCTIONS(LIBRARY_MEMBER)
} ssl;

static int use_client_certificate(SSL_CTX *context, const struct config *config, struct why *why)
{
	const char *key = config->remote_key ? config->remote_key : config->remote_cert;

	/* With no passphrase at all, libssl would ask the terminal for one. */
	ssl.SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
	if (ssl.SSL_CTX_use_certificate_chain_file(context, config->remote_cert) != 1)
		return why_set(why, -EIO, "cannot read a PEM certificate from %s",
			       config->remote_cert);
	if (ssl.SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
		return why_set(why, -EIO, "cannot read that certificate's secret key from %s", key);
	return 0;
}

int tcp_tls_new(SSL_CTX **out, const struct config *config, struct why *why)
{
	static const struct library_symbol symbols[] = { SSL_FUNCTIONS(SSL_SYMBOL) };
	int r = library_load(SSL_SONAME, symbols, COUNT_OF(symbols), why);

	if (r < 0)
		return r;
	*out = ssl.SSL_CTX_new(ssl.TLS_client_method());
	if (!*out || ssl.SSL_CTX_set_default_verify_paths(*out) != 1 ||
	    ssl.SSL_CTX_ctrl(*out, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL) != 1)
		return why_set(why, -ENOTSUP, "libssl cannot be set up for TLS");
	ssl.SSL_CTX_set_verify(*out, SSL_VERIFY_PEER, NULL);
	if (!getenv("SSL_CERT_FILE") && backend_system_authorities())
		ssl.SSL_CTX_load_verify_locations(*out, backend_system_authorities(), NULL);
	return config->remote_cert ? use_client_certificate(*out, config, why) : 0;
}

void tcp_tls_free(SSL_CTX *context)
{
	if (context)
		ssl.SSL_CTX_free(context);
}

static int await(const struct backend_conn *link, int fd, short events)
{
	struct pollfd watched = { .fd = fd, .events = events };

	for (int step; (step = deadline_step(link->deadline));)
		if (poll(&watched, 1, step) > 0)
			return 0;
	return why_set(link->why, -ETIMEDOUT, "it did not answer in time");
}

/* Connections that are being made. One that has ended has a descriptor of -1. */
struct attempts {
	struct pollfd at[ADDRESSES_MAX];
	size_t count;
	size_t pending;
	int error; /* the latest */
};

static void begin_attempt(struct attempts *attempts, const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 &&
	    (connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
		attempts->at[attempts->count++] = (struct pollfd){ .fd = fd, .events = POLLOUT };
		attempts->pending++;
		return;
	}
	attempts->error = errno;
	io_close(&fd);
}

/* Returns a socket that has connected within that time, or -1. */
static int await_attempts(struct attempts *attempts, int milliseconds)
{
	socklen_t len = sizeof(attempts->error);

	poll(attempts->at, attempts->count, milliseconds);
	for (struct pollfd *each = attempts->at; each < attempts->at + attempts->count; each++) {
		int fd = each->fd;
		if (fd < 0 || !each->revents)
			continue;
		each->fd = -1;
		attempts->pending--;
		if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &attempts->error, &len) == 0 &&
		    !attempts->error)
			return fd;
		close(fd);
	}
	return -1;
}

static int connect_to_any(const struct backend_conn *link, const struct addrinfo *next)
{
	struct attempts attempts = { .error = EHOSTUNREACH };
	uint64_t next_due_us = 0;
	int fd = -1, step = 0;

	while (fd < 0 && (next || attempts.pending) && (step = deadline_step(link->deadline))) {
		if (next && (!attempts.pending || monotonic_us() >= next_due_us)) {
			begin_attempt(&attempts, next);
			next = attempts.count < ADDRESSES_MAX ? next->ai_next : NULL;
			next_due_us = monotonic_us() + HEAD_START_US;
		} else {
			fd = await_attempts(&attempts, step);
		}
	}
	for (size_t i = 0; i < attempts.count; i++)
		io_close(&attempts.at[i].fd);
	int error = step ? attempts.error : ETIMEDOUT;
	return fd >= 0 ? fd : why_set(link->why, -error, "cannot connect: %s", strerror(error));
}

/* After a TLS call that gave `result`: returns 0 to make it again, or -errno. */
static int await_tls(struct tcp *tcp, int result)
{
	int error = ssl.SSL_get_error(tcp->tls, result);
	long verdict = ssl.SSL_get_verify_result(tcp->tls);
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());

	ERR_clear_error();
	if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
		return await(tcp->link, tcp->fd, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT);
	if (verdict != X509_V_OK)
		return why_set(tcp->link->why, -EKEYREJECTED, "its certificate is refused: %s",
			       X509_verify_cert_error_string(verdict));
	return why_set(tcp->link->why, -ECONNRESET, "TLS failed: %s%s",
		       reason ? reason : "the connection ended",
		       tcp->heard ? "" : "; if it wants a client certificate, see --remote-cert");
}

static int start_tls(struct tcp *tcp, const char *host, SSL_CTX *context)
{
	tcp->tls = ssl.SSL_new(context);
	if (!tcp->tls || ssl.SSL_set_fd(tcp->tls, tcp->fd) != 1)
		return why_set(tcp->link->why, -ENOMEM, "out of memory");

	X509_VERIFY_PARAM *expected = ssl.SSL_get0_param(tcp->tls);
	if (X509_VERIFY_PARAM_set1_ip_asc(expected, host) != 1 &&
	    (X509_VERIFY_PARAM_set1_host(expected, host, 0) != 1 ||
	     ssl.SSL_ctrl(tcp->tls, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
			  (void *)host) != 1))
		return why_set(tcp->link->why, -EINVAL,
			       "its name cannot be checked against a certificate");
	ERR_clear_error();

	int r = 0;
	for (int result; r == 0 && (result = ssl.SSL_connect(tcp->tls)) != 1;)
		r = await_tls(tcp, result);
	return r;
}

int tcp_open(struct tcp *tcp, const struct backend_conn *link, const char *host, const char *port,
	     SSL_CTX *tls)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *addresses;
	int error = getaddrinfo(host, port, &hints, &addresses);

	if (error)
		return why_set(link->why, -EHOSTUNREACH, "cannot find its address: %s",
			       gai_strerror(error));
	int fd = connect_to_any(link, addresses);
	freeaddrinfo(addresses);
	if (fd < 0)
		return fd;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	*tcp = (struct tcp){ .link = link, .open = true, .fd = fd };
	return tls ? start_tls(tcp, host, tls) : 0;
}

/* Moves some bytes one way, waiting until it can. */
static ssize_t move(struct tcp *tcp, void *data, size_t len, bool out)
{
	int r = 0;

	while (r == 0) {
		ssize_t moved;
		if (!deadline_step(tcp->link->deadline))
			return why_set(tcp->link->why, -ETIMEDOUT, "it did not answer in time");
		if (tcp->tls)
			moved = out ? ssl.SSL_write(tcp->tls, data, (int)len)
				    : ssl.SSL_read(tcp->tls, data, (int)len);
		else
			moved = out ? send(tcp->fd, data, len, MSG_NOSIGNAL)
				    : recv(tcp->fd, data, len, 0);
		if (moved > 0) {
			tcp->heard |= !out;
			deadline_earn(tcp->link->deadline, (size_t)moved);
			return moved;
		}
		if (tcp->tls)
			r = await_tls(tcp, (int)moved);
		else if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			r = await(tcp->link, tcp->fd, out ? POLLOUT : POLLIN);
		else
			r = why_set(tcp->link->why, -ECONNRESET, "it closed the connection");
	}
	return r;
}

int tcp_send(struct tcp *tcp, struct span bytes)
{
	for (size_t done = 0; done < bytes.len;) {
		size_t step = bytes.len - done < SEND_STEP ? bytes.len - done : SEND_STEP;
		ssize_t sent = move(tcp, (void *)(bytes.data + done), step, true);
		if (sent < 0)
			return (int)sent;
		done += (size_t)sent;
	}
	return 0;
}

ssize_t tcp_receive(struct tcp *tcp, void *out, size_t len)
{
	return move(tcp, out, len, false);
}

void tcp_close(struct tcp *tcp)
{
	if (tcp->tls)
		ssl.SSL_free(tcp->tls);
	if (tcp->open)
		close(tcp->fd);
	*tcp = (struct tcp){ 0 };
}

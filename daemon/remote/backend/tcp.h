/*
 * A TCP connection, plain or under TLS, whose every wait is bounded.
 *
 * hiredis has sockets of its own. But their time-outs start afresh with each byte, many
 * distributions ship it without TLS, and its TLS does not check the server's name.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_TCP_H
#define CUBIND_DAEMON_REMOTE_BACKEND_TCP_H

#include "daemon/remote/backend/backend.h"

#include <sys/types.h>

struct ssl_ctx_st;

/* All zero is a closed connection. */
struct tcp {
	const struct backend_conn *link; /* has the deadline, and takes the reason for a failure */
	bool open;
	bool heard; /* anything from the server */
	int fd;
	struct ssl_st *tls;
};

/* Loads libssl. It trusts the system's authorities, or SSL_CERT_FILE and SSL_CERT_DIR. */
int tcp_tls_new(struct ssl_ctx_st **out, const struct config *config, struct why *why);
void tcp_tls_free(struct ssl_ctx_st *context);

/* These return -errno with link->why set; the connection is then good only for closing. */
int tcp_open(struct tcp *tcp, const struct backend_conn *link, const char *host, const char *port,
	     struct ssl_ctx_st *tls);
int tcp_send(struct tcp *tcp, struct span bytes);
/* Returns a count above zero. The end of the stream is -ECONNRESET. */
ssize_t tcp_receive(struct tcp *tcp, void *out, size_t len);
void tcp_close(struct tcp *tcp);

#endif

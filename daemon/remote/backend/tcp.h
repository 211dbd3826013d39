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

/* All zero is a closed wire. */
struct wire {
	bool open;
	int fd;
	struct ssl_st *tls;
};

/* Loads libssl. It trusts the system's authorities, or SSL_CERT_FILE and SSL_CERT_DIR. */
int wire_tls_new(struct ssl_ctx_st **out, struct why *why);
void wire_tls_free(struct ssl_ctx_st *context);

/* These return -errno with `why` set; the wire is then good only for closing. */
int wire_open(struct wire *wire, const char *host, const char *port, struct ssl_ctx_st *tls,
	      struct patience *patience, struct why *why);
int wire_send(struct wire *wire, struct span bytes, struct patience *patience, struct why *why);
/* Returns a count above zero. The end of the stream is -ECONNRESET. */
ssize_t wire_receive(struct wire *wire, void *out, size_t len, struct patience *patience,
		     struct why *why);
void wire_close(struct wire *wire);

#endif

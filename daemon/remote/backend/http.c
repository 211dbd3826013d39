/* GET and PUT through libcurl: to any HTTP server, or signed for S3. Redirects are not followed. */
#include "daemon/remote/backend/http_config.h"

#ifdef HAVE_CURL

#include <curl/curl.h>
#include <errno.h>
#include <openssl/sha.h>
#include <string.h>

#define CURL_FUNCTIONS(X)           \
	X(curl_global_init)         \
	X(curl_global_cleanup)      \
	X(curl_easy_init)           \
	X(curl_easy_cleanup)        \
	X(curl_easy_setopt)         \
	X(curl_easy_getinfo)        \
	X(curl_easy_strerror)       \
	X(curl_slist_append)        \
	X(curl_slist_free_all)      \
	X(curl_multi_init)          \
	X(curl_multi_cleanup)       \
	X(curl_multi_add_handle)    \
	X(curl_multi_remove_handle) \
	X(curl_multi_perform)       \
	X(curl_multi_wait)          \
	X(curl_multi_info_read)
#define CURL_SYMBOL(function) LIBRARY_SYMBOL(curl, function)

/* The header's type-checking macros would turn calls through the table into direct ones. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

/* CURLOPT_AWS_SIGV4, from 7.75. The library that is loaded may be newer than its header was. */
#define OPTION_SIGV4 ((CURLoption)(CURLOPTTYPE_OBJECTPOINT + 305))

static struct {
	CURL_FUNCTIONS(LIBRARY_MEMBER)
} curl;

struct http_link {
	struct backend_conn base;
	CURLM *multi; /* keeps the connection between transfers */
};

struct transfer {
	const struct http_target *target;
	const struct span *upload; /* NULL for a GET */
	struct buf *body;
	struct deadline *deadline;
	struct curl_slist *headers;
	curl_off_t moved;
	bool incomplete; /* memory ran out while it was being set up */
};

static int http_prepare(struct backend *backend, struct why *why)
{
	static const struct library_symbol symbols[] = { CURL_FUNCTIONS(CURL_SYMBOL) };
	struct http_target *target = arena_array(&backend->arena, 1, sizeof(*target));
	int r = target ? http_target_settle(target, backend, why) : -ENOMEM;

	if (r == 0)
		r = library_load("libcurl.so.4", symbols, COUNT_OF(symbols), why);
	if (r < 0)
		return r;
	if (curl.curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return why_set(why, -ELIBBAD, "libcurl cannot be set up");
	backend->settings = target;

	CURL *probe = target->signing ? curl.curl_easy_init() : NULL;
	if (probe && curl.curl_easy_setopt(probe, OPTION_SIGV4, target->signing) != CURLE_OK)
		r = why_set(why, -ENOTSUP, "this libcurl cannot sign for S3; 7.75 and later can");
	curl.curl_easy_cleanup(probe);
	return r;
}

static void http_unprepare(struct backend *backend)
{
	(void)backend;
	curl.curl_global_cleanup();
}

static void http_disconnect(struct backend_conn *base)
{
	struct http_link *link = CONTAINER_OF(base, struct http_link, base);

	if (link->multi)
		curl.curl_multi_cleanup(link->multi);
	link->multi = NULL;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
	struct buf *body = ((struct transfer *)context)->body;

	if (size * count > LIMIT_REMOTE_OBJECT - body->len)
		return 0;
	buf_append(body, data, size * count);
	return body->failed ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
		       curl_off_t up)
{
	struct transfer *transfer = context;

	(void)down_total;
	(void)up_total;
	if (down + up > transfer->moved) {
		deadline_earn(transfer->deadline, (size_t)(down + up - transfer->moved));
		transfer->moved = down + up;
	}
	return 0;
}

/* libcurl's own sockets would stay open in the workers that the daemon starts. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
	(void)context;
	(void)purpose;
	return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void add_header(struct transfer *transfer, const char *name, const char *value)
{
	struct buf line = { 0 };

	buf_printf(&line, "%s:%s%s", name, value[0] ? " " : "", value);
	struct curl_slist *longer =
		buf_text(&line) ? curl.curl_slist_append(transfer->headers, buf_text(&line)) : NULL;
	transfer->incomplete |= !longer;
	if (longer)
		transfer->headers = longer;
	buf_deinit(&line);
}

static void set_credentials(CURL *easy, struct transfer *transfer)
{
	const struct http_target *target = transfer->target;
	struct span payload = transfer->upload ? *transfer->upload : span_of("", 0);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	char hex[2 * sizeof(digest) + 1];

	if (target->user || target->password) {
		curl.curl_easy_setopt(easy, CURLOPT_USERNAME, target->user ? target->user : "");
		curl.curl_easy_setopt(easy, CURLOPT_PASSWORD,
				      target->password ? target->password : "");
	}
	if (!target->signing)
		return;
	/* Without it, the secret would go out as a plain password. */
	transfer->incomplete |=
		curl.curl_easy_setopt(easy, OPTION_SIGV4, target->signing) != CURLE_OK;
	/* S3 requires this header, and only newer releases of libcurl add it. */
	hex_encode(hex, SHA256(payload.data, payload.len, digest), sizeof(digest));
	add_header(transfer, "x-amz-content-sha256", hex);
	if (target->session_token)
		add_header(transfer, "x-amz-security-token", target->session_token);
}

static void set_options(CURL *easy, struct transfer *transfer, const char *name)
{
	const struct http_target *target = transfer->target;
	struct buf url = { 0 };

	buf_printf(&url, "%s/%s%s", target->base, name, target->query);
	transfer->incomplete |=
		!buf_text(&url) || curl.curl_easy_setopt(easy, CURLOPT_URL, url.data) != CURLE_OK;
	buf_deinit(&url);
	curl.curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl.curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl.curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl.curl_easy_setopt(easy, CURLOPT_USERAGENT, "cubind");
	curl.curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl.curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
	curl.curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl.curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
	curl.curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
	if (target->authorities)
		curl.curl_easy_setopt(easy, CURLOPT_CAINFO, target->authorities);
	if (transfer->upload) {
		/* A body given so is one that every release of libcurl can sign. */
		curl.curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, "PUT");
		curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
				      (curl_off_t)transfer->upload->len);
		curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDS, transfer->upload->data);
		add_header(transfer, "Content-Type", "application/octet-stream");
	}
	set_credentials(easy, transfer);
	curl.curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
}

/* The multi interface, as curl_easy_perform looks at a deadline only once a second. */
static CURLcode perform(CURLM *multi, CURL *easy, const struct deadline *deadline)
{
	CURLcode code = CURLE_OPERATION_TIMEDOUT;
	int running = 1, queued, step;

	if (curl.curl_multi_add_handle(multi, easy) != CURLM_OK)
		return CURLE_OUT_OF_MEMORY;
	while (curl.curl_multi_perform(multi, &running) == CURLM_OK && running &&
	       (step = deadline_step(deadline)))
		curl.curl_multi_wait(multi, NULL, 0, step, NULL);
	const CURLMsg *message = curl.curl_multi_info_read(multi, &queued);
	if (message && message->msg == CURLMSG_DONE)
		code = message->data.result;
	curl.curl_multi_remove_handle(multi, easy);
	return code;
}

/* Returns the HTTP status, or -errno. */
static int request(struct backend_conn *base, const char *name, struct transfer *transfer,
		   struct why *why)
{
	struct http_link *link = CONTAINER_OF(base, struct http_link, base);
	CURL *easy = curl.curl_easy_init();
	CURLcode code = CURLE_OUT_OF_MEMORY;
	long status = 0;

	if (!link->multi)
		link->multi = curl.curl_multi_init();
	transfer->target = base->backend->settings;
	if (easy)
		set_options(easy, transfer, name);
	if (easy && link->multi && !transfer->incomplete)
		code = perform(link->multi, easy, transfer->deadline);
	if (code == CURLE_OK)
		curl.curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
	curl.curl_easy_cleanup(easy);
	curl.curl_slist_free_all(transfer->headers);

	if (code == CURLE_OPERATION_TIMEDOUT)
		return why_set(why, -ETIMEDOUT, "it did not answer in time");
	if (code == CURLE_WRITE_ERROR)
		return why_set(why, -EFBIG, "its answer is too large");
	/* Not libcurl's longer message, which may quote the URL. */
	return code == CURLE_OK ? (int)status
				: why_set(why, -EIO, "%s", curl.curl_easy_strerror(code));
}

/* S3's name for an error. The rest of the body may quote credentials. */
static struct span error_code(const struct buf *body)
{
	const char *tag = body->len ? memmem(body->data, body->len, "<Code>", 6) : NULL;
	size_t start = tag ? (size_t)((const uint8_t *)tag - body->data) + 6 : 0, end = start;

	while (tag && end < body->len && end - start < 40 && (body->data[end] | 0x20) >= 'a' &&
	       (body->data[end] | 0x20) <= 'z')
		end++;
	return span_of(tag ? tag + 6 : "", end - start);
}

static int bad_status(int outcome, const char *method, int status, const struct buf *body,
		      struct why *why)
{
	struct span code = error_code(body);

	return why_set(why, outcome, "it answered %s with HTTP %d%s%.*s", method, status,
		       code.len ? " " : "", (int)code.len, (const char *)code.data);
}

static int http_get(struct backend_conn *link, const char *name, struct buf *out,
		    struct deadline *deadline, struct why *why)
{
	struct transfer transfer = { .body = out, .deadline = deadline };
	int status = request(link, name, &transfer, why);

	if (status < 0 || status == 200)
		return status < 0 ? status : 0;
	if (status == 404 && !span_equal(error_code(out), span_of_text("NoSuchBucket")))
		return BACKEND_ABSENT;
	return bad_status(-EREMOTEIO, "GET", status, out, why);
}

static int http_put(struct backend_conn *link, const char *name, struct span bytes,
		    struct deadline *deadline, struct why *why)
{
	struct buf body = { 0 };
	struct transfer transfer = { .upload = &bytes, .body = &body, .deadline = deadline };
	int r = request(link, name, &transfer, why);
	bool passing = r == 408 || r == 429 || r == 500 || (r >= 502 && r <= 504);

	if (r >= 0)
		r = r / 100 == 2 ? 0
				 : bad_status(passing ? -EREMOTEIO : BACKEND_REFUSED, "PUT", r,
					      &body, why);
	buf_deinit(&body);
	return r;
}

const struct backend_ops http_ops = {
	.link_size = sizeof(struct http_link),
	.prepare = http_prepare,
	.unprepare = http_unprepare,
	.disconnect = http_disconnect,
	.get = http_get,
	.put = http_put,
};

#endif

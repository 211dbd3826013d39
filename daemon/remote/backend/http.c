/* GET and PUT through libcurl: to any HTTP server, or signed for S3. Redirects are not followed. */
#include "daemon/remote/backend/credentials.h"
#include "daemon/remote/backend/http_config.h"
#include "daemon/remote/backend/sigv4.h"

#ifdef HAVE_CURL

#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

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

/* CURLINFO_RETRY_AFTER, from 7.66. */
#define INFO_RETRY_AFTER ((CURLINFO)(CURLINFO_OFF_T + 57))

static struct {
	CURL_FUNCTIONS(LIBRARY_MEMBER)
} curl;

struct http_link {
	struct backend_conn base;
	CURLM *multi; /* keeps the connection between transfers */
};

struct transfer {
	const struct backend_conn *link;
	struct credentials renewable; /* with --remote-credentials */
	const struct span *upload; /* NULL for a GET */
	struct buf *body;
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
	if (backend->config->remote_credentials)
		target->credentials = credential_source_new(backend->config->remote_credentials);
	return 0;
}

static void http_unprepare(struct backend *backend)
{
	credential_source_free(((struct http_target *)backend->settings)->credentials);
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
		deadline_earn(transfer->link->deadline, (size_t)(down + up - transfer->moved));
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

/* S3 refuses a GET that says how to store an object. A customer's own key is needed for both. */
static bool is_for_uploads_only(const char *line)
{
	static const char customer[] = "x-amz-server-side-encryption-customer-";
	static const char *const prefixes[] = { "x-amz-server-side-encryption",
						"x-amz-storage-class",
						"x-amz-acl",
						"x-amz-grant-",
						"x-amz-tagging",
						"x-amz-meta-",
						"x-amz-object-lock-" };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (strncasecmp(line, prefixes[i], strlen(prefixes[i])) == 0)
			return strncasecmp(line, customer, strlen(customer)) != 0;
	return false;
}

static void put_given_headers(const struct transfer *transfer, struct buf *lines)
{
	for (const char *at = transfer->link->backend->config->remote_headers; at && *at;
	     at = strchr(at, '\n') + 1)
		if (*at != '\n' && (transfer->upload || !is_for_uploads_only(at)))
			buf_append(lines, at, strcspn(at, "\n") + 1);
}

static void set_headers(CURL *easy, struct transfer *transfer, struct buf *lines)
{
	for (char *rest = buf_text(lines), *line; (line = strsep(&rest, "\n")) && *line;) {
		struct curl_slist *longer = curl.curl_slist_append(transfer->headers, line);
		transfer->incomplete |= !longer;
		if (longer)
			transfer->headers = longer;
	}
	transfer->incomplete |= lines->failed;
	curl.curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
}

static void set_tls(CURL *easy, const struct backend *backend)
{
	const struct http_target *target = backend->settings;

	if (target->authorities)
		curl.curl_easy_setopt(easy, CURLOPT_CAINFO, target->authorities);
	if (target->authorities_dir)
		curl.curl_easy_setopt(easy, CURLOPT_CAPATH, target->authorities_dir);
	curl.curl_easy_setopt(easy, CURLOPT_SSLCERT, backend->config->remote_cert);
	curl.curl_easy_setopt(easy, CURLOPT_SSLKEY, backend->config->remote_key);
}

static void set_credentials(CURL *easy, struct transfer *transfer, const char *url,
			    struct buf *lines)
{
	const struct http_target *target = transfer->link->backend->settings;
	const struct credentials *renewable = target->credentials ? &transfer->renewable : NULL;
	const char *user = renewable ? renewable->key_id : target->user;
	const char *password = renewable ? renewable->secret : target->password;
	const char *token = renewable ? renewable->token : target->session_token;

	if (target->signing_region) {
		sigv4_sign(&(struct sigv4_request){ .method = transfer->upload ? "PUT" : "GET",
						    .url = url,
						    .payload = transfer->upload ? *transfer->upload
										: span_of("", 0),
						    .region = target->signing_region,
						    .key_id = user,
						    .secret = password,
						    .token = token,
						    .now = time(NULL) },
			   lines);
	} else if (user || password) {
		curl.curl_easy_setopt(easy, CURLOPT_USERNAME, user ? user : "");
		curl.curl_easy_setopt(easy, CURLOPT_PASSWORD, password ? password : "");
	}
}

static void set_options(CURL *easy, struct transfer *transfer, const char *name)
{
	const struct http_target *target = transfer->link->backend->settings;
	SCOPED(buf) url = { 0 }, lines = { 0 };

	buf_printf(&url, "%s/%s%s", target->base, name, target->query);
	transfer->incomplete |=
		!buf_text(&url) || curl.curl_easy_setopt(easy, CURLOPT_URL, url.data) != CURLE_OK;
	curl.curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl.curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl.curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl.curl_easy_setopt(easy, CURLOPT_USERAGENT, "cubind");
	curl.curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl.curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
	curl.curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl.curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
	curl.curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
	set_tls(easy, transfer->link->backend);
	put_given_headers(transfer, &lines);
	if (transfer->upload) {
		curl.curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, "PUT");
		curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
				      (curl_off_t)transfer->upload->len);
		curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDS, transfer->upload->data);
		buf_append_text(&lines, "Content-Type: application/octet-stream\n");
	}
	if (!transfer->incomplete)
		set_credentials(easy, transfer, buf_text(&url), &lines);
	set_headers(easy, transfer, &lines);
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

static bool connection_broke(CURLcode code)
{
	return code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
	       code == CURLE_PARTIAL_FILE || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

/* Returns the HTTP status, or -errno. */
static int request(struct backend_conn *base, const char *name, struct transfer *transfer)
{
	struct http_link *link = CONTAINER_OF(base, struct http_link, base);
	const struct http_target *target = base->backend->settings;
	struct why *why = base->why;
	CURLcode code = CURLE_OUT_OF_MEMORY;
	curl_off_t retry_after = 0;
	long status = 0;

	if (target->credentials &&
	    credentials_get(target->credentials, &transfer->renewable, base->deadline, why) < 0)
		return -EACCES;
	CURL *easy = curl.curl_easy_init();
	if (!link->multi)
		link->multi = curl.curl_multi_init();
	if (easy)
		set_options(easy, transfer, name);
	if (easy && link->multi && !transfer->incomplete) {
		code = perform(link->multi, easy, base->deadline);
		curl.curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
		curl.curl_easy_getinfo(easy, INFO_RETRY_AFTER, &retry_after);
	}
	curl.curl_easy_cleanup(easy);
	curl.curl_slist_free_all(transfer->headers);
	base->retry_after_us = (uint64_t)MIN(MAX(retry_after, 0), 3600) * 1000000;

	/* A server may refuse an upload and close, while it is still being sent. */
	if (code == CURLE_OK || (connection_broke(code) && status >= 400))
		return (int)status;
	if (code == CURLE_OPERATION_TIMEDOUT)
		return why_set(why, -ETIMEDOUT, "it did not answer in time");
	if (code == CURLE_WRITE_ERROR)
		return why_set(why, -EFBIG, "its answer is too large");
	/* Not libcurl's longer message, which may quote the URL. */
	return why_set(why, connection_broke(code) ? -EAGAIN : -EIO, "%s",
		       curl.curl_easy_strerror(code));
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

static bool has_error(const struct transfer *transfer, const char *code)
{
	return span_equal(error_code(transfer->body), span_of_text(code));
}

static const char *remedy_for_upload(int status, const struct transfer *transfer)
{
	if (error_code(transfer->body).len)
		return "";
	if (status == 413)
		return "; raise its limit on a request's size (nginx: client_max_body_size 128m)";
	if (status == 404 || status == 409 || status == 500)
		return "; its directory may be missing or not writable (nginx: "
		       "create_full_put_path on)";
	return status == 405 ? "; allow that method (nginx: dav_methods PUT)" : "";
}

/* Returns -EAGAIN for a status that is meant to be tried again, or else `outcome`. */
static int bad_status(int outcome, int status, const struct transfer *transfer)
{
	const struct http_target *target = transfer->link->backend->settings;
	struct span code = error_code(transfer->body);
	bool expired = target->credentials && has_error(transfer, "ExpiredToken");

	if (expired)
		credentials_reject(target->credentials, &transfer->renewable);
	if (expired || status == 408 || status == 429 || status == 500 ||
	    (status >= 502 && status <= 504) || has_error(transfer, "RequestTimeout"))
		outcome = -EAGAIN;
	return why_set(transfer->link->why, outcome, "it answered %s with HTTP %d%s%.*s%s",
		       transfer->upload ? "PUT" : "GET", status, code.len ? " " : "", (int)code.len,
		       (const char *)code.data,
		       transfer->upload ? remedy_for_upload(status, transfer) : "");
}

static int http_get(struct backend_conn *link, const char *name, struct buf *out)
{
	struct transfer transfer = { .link = link, .body = out };
	int status = request(link, name, &transfer);

	if (status < 0 || status == 200)
		return status < 0 ? status : 0;
	if (status == 404 && !has_error(&transfer, "NoSuchBucket"))
		return BACKEND_ABSENT;
	return bad_status(-EREMOTEIO, status, &transfer);
}

static int http_put(struct backend_conn *link, const char *name, struct span bytes)
{
	SCOPED(buf) body = { 0 };
	struct transfer transfer = { .link = link, .upload = &bytes, .body = &body };
	int r = request(link, name, &transfer);

	/* A server that goes on answering uploads so may still be read from. */
	if (r >= 400)
		link->if_it_lasts = r == 500 ? BACKEND_REFUSED : BACKEND_UNWRITABLE;
	if (r < 0)
		return r;
	return r / 100 == 2 ? 0 : bad_status(BACKEND_REFUSED, r, &transfer);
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

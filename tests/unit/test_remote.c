/* The remote's settings. Nothing here connects to anything. */
#include "daemon/remote/backend/credentials.h"
#include "daemon/remote/backend/http_config.h"
#include "daemon/remote/backend/sigv4.h"
#include "proto/util/clock.h"
#include "tests/unit/unit.h"

static const char *or_none(const char *text)
{
	return text ? text : "-";
}

static void splits_urls(void **state)
{
	static const char *const cases[][2] = {
		{ "redis://h", "- - h - [] [] redis://h" },
		{ "redis://:p%40%2f%zz@h:1/2/", "- p@/%zz h 1 [/2] [] redis://h:1/2" },
		{ "rediss://u:a:b@c@[::1]:6380", "u a:b@c ::1 6380 [] [] rediss://[::1]:6380" },
		{ "https://h/a/b//?sig=x/y", "- - h - [/a/b] [?sig=x/y] https://h/a/b" },
		{ "http://h?x", "- - h - [] [?x] http://h" },
	};
	struct arena arena = { 0 };
	char parts[256];
	struct url url;
	struct why why;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(url_parse(&url, cases[i][0], &arena, &why), 0);
		snprintf(parts, sizeof(parts), "%s %s %s %s [%s] [%s] %s", or_none(url.user),
			 or_none(url.password), url.host, or_none(url.port), url.path, url.query,
			 url.label);
		assert_string_equal(parts, cases[i][1]);
	}
	arena_deinit(&arena);
}

static void refuses_urls_without_quoting_them(void **state)
{
	static const char *const cases[] = {
		"",	     "secret",		"redis://",	      "redis://:secret@",
		"a://h:",    "a://h:0",		"a://h:65536",	      "a://h:secret",
		"a://[::1",  "a://[::1]secret", "a://:secret/x@h",    "a://:secret?x@h",
		"a://h/a b", "a://:secret#@h",	"a://h/\r\nsecret:1",
	};
	struct arena arena = { 0 };
	struct url url;
	struct why why;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(url_parse(&url, cases[i], &arena, &why), -EINVAL);
		assert_null(strstr(why.text, "secret"));
	}
	arena_deinit(&arena);
}

static struct config config;

static void expect_base(const char *text, const char *base)
{
	struct backend backend = { .config = &config };
	struct http_target target;
	struct why why;

	assert_int_equal(url_parse(&backend.url, text, &backend.arena, &why), 0);
	assert_int_equal(http_target_settle(&target, &backend, &why), 0);
	assert_string_equal(target.base, base);
	assert_null(target.signing_region);
	arena_deinit(&backend.arena);
}

static void finds_buckets(void **state)
{
	clearenv();
	expect_base("s3://b/p/", "https://b.s3.us-east-1.amazonaws.com/p");
	setenv("AWS_DEFAULT_REGION", "cn-north-1", 1);
	expect_base("s3://b", "https://b.s3.cn-north-1.amazonaws.com.cn");
	setenv("AWS_REGION", "eu-west-3", 1);
	expect_base("s3://a.b/p", "https://s3.eu-west-3.amazonaws.com/a.b/p");
	setenv("AWS_ENDPOINT_URL", "http://any.invalid:9000/", 1);
	expect_base("s3://b/p", "http://any.invalid:9000/b/p");
	setenv("AWS_ENDPOINT_URL_S3", "https://s3.invalid", 1);
	expect_base("s3://b/p", "https://s3.invalid/b/p");
	expect_base("http://h/p", "http://h/p");
	config.remote_virtual_host = true;
	expect_base("s3://b/p", "https://b.s3.invalid/p");
}

static void reads_credentials(void **state)
{
	static const char *const refused[] = {
		"secret",
		"{\"Version\": 2, \"AccessKeyId\": \"i\", \"SecretAccessKey\": \"secret\"}",
		"{\"Version\": 1, \"SecretAccessKey\": \"secret\"}",
		"{\"Version\": 1, \"AccessKeyId\": \"i\\nX: y\", \"SecretAccessKey\": \"secret\"}",
		"{\"Version\": 1, \"AccessKeyId\": \"i\", \"SecretAccessKey\": \"secret\", "
		"\"Expiration\": \"soon\"}",
	};
	struct credentials got;
	struct why why;

	assert_int_equal(
		credentials_parse(&got,
				  "{\"Version\": 1, \"AccessKeyId\": \"i\", \"SecretAccessKey\": "
				  "\"a\\/b\", \"SessionToken\": \"t\", "
				  "\"Expiration\": \"1970-01-01T02:01:00.5+02:00\"}\n",
				  &why),
		0);
	assert_string_equal(got.secret, "a/b");
	assert_string_equal(got.token, "t");
	assert_int_equal(got.expiry_us, 60000000);
	for (size_t i = 0; i < COUNT_OF(refused); i++) {
		assert_int_equal(credentials_parse(&got, refused[i], &why), -EBADMSG);
		assert_null(strstr(why.text, "secret"));
	}
}

static void reads_every_spelling_of_an_expiration(void **state)
{
	static const char *const times[] = {
		"2001-09-09T01:46:40Z",	      "2001-09-09T01:46:40+0000", "2001-09-09T01:46:40UTC",
		"2001-09-09 01:46:40 UTC",    "20010909T014640Z",	  "20010909T034640+0200",
		"2001-09-08T20:46:40.123-05", "2001-09-09T01:46:40",
	};
	struct credentials got;
	struct why why;
	char json[256];

	for (size_t i = 0; i < COUNT_OF(times); i++) {
		snprintf(json, sizeof(json),
			 "{\"Version\": 1, \"AccessKeyId\": \"i\", \"SecretAccessKey\": \"s\", "
			 "\"Expiration\": \"%s\"}",
			 times[i]);
		assert_int_equal(credentials_parse(&got, json, &why), 0);
		assert_int_equal(got.expiry_us, INT64_C(1000000000) * 1000000);
	}
}

/* The request and its signature are the example of a GET in Amazon's S3 API reference. */
static void signs_as_amazon_does(void **state)
{
	struct sigv4_request request = { .method = "GET",
					 .url = "https://examplebucket.s3.amazonaws.com/test.txt",
					 .payload = BYTES(""),
					 .region = "us-east-1",
					 .key_id = "id",
					 .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
					 .now = 1369353600 };
	struct buf headers = { 0 };

	buf_append_text(&headers, "RANGE:   bytes=0-9 \n");
	sigv4_sign(&request, &headers);
	assert_contains(
		buf_text(&headers),
		"Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41\n");
	buf_deinit(&headers);
}

static void bytes_earn_time_but_never_more_than_the_timeout(void **state)
{
	atomic_bool stop = false;
	struct deadline deadline = { .timeout_us = 100000000, .stop = &stop };
	uint64_t soon = monotonic_us() + 50000000;

	deadline.deadline_us = soon;
	deadline_earn(&deadline, 1000);
	assert_int_equal(deadline.deadline_us, soon + 1000);
	deadline_earn(&deadline, 1000 * MIB);
	assert_in_range(deadline.deadline_us, soon + 50000000, monotonic_us() + 100000000);
	assert_int_equal(deadline_step(&deadline), DEADLINE_STEP_MS);
	stop = true;
	assert_int_equal(deadline_step(&deadline), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(splits_urls),
		cmocka_unit_test(refuses_urls_without_quoting_them),
		cmocka_unit_test(finds_buckets),
		cmocka_unit_test(reads_credentials),
		cmocka_unit_test(reads_every_spelling_of_an_expiration),
		cmocka_unit_test(signs_as_amazon_does),
		cmocka_unit_test(bytes_earn_time_but_never_more_than_the_timeout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "daemon/worker/self_test.h"

#include "daemon/worker/staging.h"
#include "proto/trace.h"
#include "proto/worker.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_LIMIT_S 30
#define PROGRAM "dir/self_test.cu"

/* State that a header leaves behind. */
#define HEADER                                              \
	"#pragma pack(push, 2)\n"                           \
	"namespace { __device__ int hidden; }\n"            \
	"template <class T> __global__ void fill(T *p) {\n" \
	"    *p = [=](T x) { return x + hidden; }(p[1]);\n}\n"
#define LEAD "__device__ void external() {}\n#include \"lead.h\"\n"
/* The program's name and line numbers in the code, in private symbols and in a warning. */
#define REST                                           \
	"struct Packed { char a; int b; };\n"          \
	"static __global__ void k(const char **p) {\n" \
	"    int unused;\n"                            \
	"    p[sizeof(Packed)] = __FILE__; p[__LINE__] = __BASE_FILE__; hidden++;\n}"

static const char *const expressions[] = { "k", "fill<int>", "&hidden", "k" };

static struct span last_stage(void)
{
	static const uint8_t key[DIGEST_SIZE];
	static struct buf stage;
	pid_t pid = fork();
	int status = -1;

	if (pid != 0)
		_exit(waitpid(pid, &status, 0) == pid && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
	alarm(TIME_LIMIT_S);
	field_put_text(&stage, JOB_TAG_TEXT, "#line 3\n" REST);
	field_put(&stage, TAG_DATA, span_of(key, sizeof(key)));
	field_put_text(&stage, JOB_TAG_PROGRAM, PROGRAM);
	for (size_t i = 0; i < COUNT_OF(expressions); i++)
		field_put_text(&stage, JOB_TAG_EXPRESSION, expressions[i]);
	return buf_span(&stage);
}

void self_test_run(const struct loaded_compiler *compiler)
{
	struct request_item header = { .name = "lead.h", .data = span_of_text(HEADER) };
	struct request request = { .kind = compiler_first_kind(compiler->compiler),
				   .name = PROGRAM,
				   .source = LEAD REST,
				   .options = (const char *const[]){ "-arch=sm_90" },
				   .option_count = 1,
				   .names = expressions,
				   .name_count = COUNT_OF(expressions),
				   .items = &header,
				   .item_count = 1 };
	struct buf plain = { 0 }, staged = { 0 }, order = { 0 };
	struct result result;

	alarm(TIME_LIMIT_S);
	if (compiler_run(compiler, &request, &plain) < 0 ||
	    result_decode(&result, buf_span(&plain)) < 0 || result.status != 0)
		_exit(EXIT_FAILURE);
	request.name = "dir/" STAND_IN_NAME;
	field_put_text(&order, JOB_TAG_TEXT, LEAD "#include \"" PAUSE_PATH "1\"\n");
	int r = staging_run(compiler, &request, buf_span(&order), last_stage, &staged);
	_exit(r == 0 && result_equal(buf_span(&plain), buf_span(&staged)) ? EXIT_SUCCESS
									  : EXIT_FAILURE);
}

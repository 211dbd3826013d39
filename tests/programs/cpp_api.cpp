/* cubind.hpp, over a driver that runs nothing. Takes the source of saxpy. */
#include <cubind.hpp>

#include <cassert>
#include <cstring>

template <class Work> static cubind::Error failure_of(Work work)
{
	try {
		work();
	} catch (const cubind::Error &error) {
		return error;
	}
	return { CUBIND_OK, "" };
}

static void check_results()
{
	cubind::Request request(
		"#include \"v.h\"\n#include \"disk.h\"\n"
		"template <int N> __global__ void k(int *p) { *p = V + W + X + N; }");
	request.headers = { { "v.h", "#define V 1" } };
	request.options = { "-DX=1", "-I." };
	request.name_expressions = { "k<2>" };
	assert(!cubind::lookup(request));
	cubind::Result result = cubind::compile(request);
	assert(result.origin() == CUBIND_ORIGIN_COMPILED && result.arch() == "sm_90");
	assert(result.lowered_name("k<2>") == result.kernels().at(0).name);
	assert(result.headers()->size() == 1 && result.id().size() == 64);
	assert(cubind::lookup(request)->data() == result.data());
	assert(failure_of([&] { result.lowered_name("k<3>"); }).status() == CUBIND_E_NOT_FOUND);
	assert(cubind::link({ result.data(CUBIND_FORMAT_PTX) }).kernels().size() == 1);

	cubind::Error error = failure_of([] { cubind::compile("int x = nonsense;"); });
	assert(error.status() == CUBIND_E_COMPILE && std::strstr(error.log(), "\"nonsense\""));
	assert(std::strstr(error.what(), error.log()));
}

static void check_launches(const char *source)
{
	cubind::Kernel saxpy = cubind::Module(cubind::compile(source)).kernel("saxpy");
	cubind::Buffer<float> x(4), y(std::vector<float>(4));

	saxpy.launch({ { 2, 3 }, 32 }, 2.0F, x, y.get(), 4);
	assert(failure_of([&] {
		       saxpy.launch({ 1, 1 }, 2.0, x, y, 4);
	       }).status() == CUBIND_E_ARGUMENTS);
	assert(failure_of([&] { saxpy.launch({ 1, 1 }); }).status() == CUBIND_E_ARGUMENTS);
#ifdef WRONG
	saxpy.launch({ 1, 1 }, WRONG);
#endif
}

int main(int, char **argv)
{
	return failure_of([&] { check_results(), check_launches(argv[1]); }).status();
}

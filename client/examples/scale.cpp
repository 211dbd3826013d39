/* cubind.hpp: instantiates a template that uses standard headers, and launches it. */
#include <cubind.hpp>

#include <cstdio>
#include <numeric>

static const char source[] = R"(
#include <stdint.h>
#include <type_traits>

template <class T> __global__ void scale(T factor, T *values, uint32_t count)
{
    static_assert(std::is_floating_point<T>::value, "");
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] *= factor;
}
)";

/* Returns whether all went as it should. */
static bool run(const cubind::Result &result)
{
	constexpr uint32_t count = 1024;
	std::vector<float> values(count);
	std::iota(values.begin(), values.end(), 0.0F);

	cubind::Buffer<float> buffer(values);
	cubind::Kernel scale = cubind::Module(result).kernel("scale<float>");
	scale.launch({ count / 256, 256 }, 3.0F, buffer, count);

	std::vector<float> scaled = buffer.to_host();
	uint32_t right = 0;
	for (uint32_t i = 0; i < count; i++)
		right += scaled[i] == 3 * values[i];
	std::printf("launched: %u of %u values are right\n", right, count);

	try {
		scale.launch({ 1, 1 }, 3.0, buffer, count);
	} catch (const cubind::Error &error) {
		std::printf("a double for a float is refused: %s\n", error.what());
		return right == count && error.status() == CUBIND_E_ARGUMENTS;
	}
	return false;
}

int main()
{
	int arch;
	bool have_gpu = cubind_device_arch(&arch) == CUBIND_OK;

	try {
		cubind::Request request(source);
		request.arch = have_gpu ? "native" : "sm_90";
		request.name_expressions = { "scale<float>" };
		request.flags = CUBIND_STD_HEADERS;

		cubind::Result result = cubind::compile(request);
		std::printf("scale (%s): %s, %u registers\n", std::string(result.arch()).c_str(),
			    cubind_origin_name(result.origin()), result.kernels().at(0).registers);
		if (!have_gpu)
			std::puts("no GPU, so nothing will be launched");
		return have_gpu && !run(result);
	} catch (const std::exception &error) {
		std::fprintf(stderr, "%s\n", error.what());
		return 1;
	}
}

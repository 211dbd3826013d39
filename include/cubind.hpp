/*
 * cubind for C++17: types that own what cubind.h hands out, and exceptions in place of statuses.
 * cubind.h says what each call does. Every get() gives the C handle, for what is not wrapped here.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef CUBIND_HPP
#define CUBIND_HPP

#include "cubind.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace cubind
{

/* what() describes the failure. After CUBIND_E_COMPILE, log() is the compiler's log alone. */
class Error : public std::runtime_error
{
public:
	Error(cubind_status status, const std::string &message, const std::string &log = {})
	    : std::runtime_error(message), status_(status), log_(log)
	{
	}
	cubind_status status() const noexcept
	{
		return status_;
	}
	const char *log() const noexcept
	{
		return log_.what();
	}

private:
	cubind_status status_;
	std::runtime_error log_; /* as a string whose copies cannot throw */
};

/* What to compile, and how. An empty string means the default. */
struct Request {
	Request(std::string text = {}) : source(std::move(text))
	{
	}

	std::string source; /* empty to read the file `name` */
	std::string name;
	std::string arch;
	std::vector<std::string> options;
	std::map<std::string, std::string> headers; /* each text by its name */
	std::vector<std::string> name_expressions;
	std::string toolkit;
	cubind_format emit = CUBIND_FORMAT_AUTO;
	uint32_t flags = 0; /* of enum cubind_flag */
	std::optional<std::chrono::milliseconds> timeout;
};

namespace detail
{

inline void check(cubind_status status)
{
	if (status != CUBIND_OK)
		throw Error(status, cubind_last_error());
}

inline const char *or_null(const std::string &text)
{
	return text.empty() ? nullptr : text.c_str();
}

inline std::vector<const char *> pointers(const std::vector<std::string> &texts)
{
	std::vector<const char *> out;
	out.reserve(texts.size());
	for (const std::string &text : texts)
		out.push_back(text.c_str());
	return out;
}

/* The fields that cubind_request and cubind_link_request both have. */
template <class Native>
Native common(const Request &request, const std::vector<const char *> &options)
{
	Native native{};
	native.struct_size = sizeof(native);
	native.arch = or_null(request.arch);
	native.options = options.data();
	native.option_count = options.size();
	native.toolkit = or_null(request.toolkit);
	native.emit = request.emit;
	native.flags = request.flags;
	if (request.timeout)
		native.timeout_ms =
			static_cast<uint64_t>(std::max<int64_t>(request.timeout->count(), 1));
	return native;
}

} /* namespace detail */

/* All that a compile or a link gave. Copies share it, and views last as long as one of them. */
class Result
{
public:
	/* Takes over what a C function has returned, and throws if that is a failure. */
	Result(cubind_status status, cubind_result *result) : result_(result, cubind_result_free)
	{
		if (status != CUBIND_OK)
			throw Error(status, cubind_last_error(), cubind_result_log(result));
	}
	const cubind_result *get() const noexcept
	{
		return result_.get();
	}

	/* Empty if there is no such output. */
	std::string_view data(cubind_format format = CUBIND_FORMAT_AUTO) const noexcept
	{
		size_t size = 0;
		const void *start = cubind_result_data(get(), format, &size);
		return { static_cast<const char *>(start), size };
	}
	std::string_view log() const noexcept
	{
		return cubind_result_log(get());
	}
	std::string_view arch() const noexcept
	{
		return cubind_result_arch(get());
	}
	cubind_origin origin() const noexcept
	{
		return cubind_result_origin(get());
	}
	/* Empty if it has no entry. */
	std::string_view id() const noexcept
	{
		return cubind_result_id(get()) ? cubind_result_id(get()) : "";
	}
	std::string_view lowered_name(const std::string &expression) const
	{
		const char *name = cubind_result_lowered_name(get(), expression.c_str());
		if (!name)
			throw Error(CUBIND_E_NOT_FOUND,
				    "there is no lowered name for " + expression);
		return name;
	}
	/* Nothing if it was compiled in this process. */
	std::optional<std::vector<std::string>> headers() const
	{
		if (cubind_result_header_count(get()) < 0)
			return std::nullopt;
		std::vector<std::string> paths;
		while (const char *path = cubind_result_header(get(), paths.size()))
			paths.emplace_back(path);
		return paths;
	}
	std::vector<cubind_kernel_info> kernels() const
	{
		std::vector<cubind_kernel_info> found;
		while (const cubind_kernel_info *info = cubind_result_kernel(get(), found.size()))
			found.push_back(*info);
		return found;
	}

private:
	std::shared_ptr<cubind_result> result_;
};

inline Result compile(const Request &request)
{
	auto options = detail::pointers(request.options);
	auto names = detail::pointers(request.name_expressions);
	auto native = detail::common<cubind_request>(request, options);
	std::vector<cubind_header> headers;
	cubind_result *result = nullptr;

	headers.reserve(request.headers.size());
	for (const auto &[name, text] : request.headers)
		headers.push_back({ name.c_str(), text.c_str(), text.size() });
	native.source =
		request.name.empty() ? request.source.c_str() : detail::or_null(request.source);
	native.source_len = request.source.size();
	native.name = detail::or_null(request.name);
	native.headers = headers.data();
	native.header_count = headers.size();
	native.name_expressions = names.data();
	native.name_expression_count = names.size();
	cubind_status status = cubind_compile(&native, &result);
	return { status, result };
}

inline Result compile(const char *source)
{
	return compile(Request(source));
}

/* Never compiles: gives nothing for what the store, the bundles and the remote lack. */
inline std::optional<Result> lookup(Request request)
{
	request.flags |= CUBIND_LOOKUP_ONLY;
	try {
		return compile(request);
	} catch (const Error &error) {
		if (error.status() != CUBIND_E_NOT_CACHED)
			throw;
		return std::nullopt;
	}
}

/* A result, or the bytes of any device code. */
using Code = std::variant<Result, std::string_view>;

namespace detail
{

inline cubind_input input(const Code &code)
{
	cubind_input native{};
	if (const Result *result = std::get_if<Result>(&code)) {
		native.result = result->get();
	} else {
		std::string_view bytes = std::get<std::string_view>(code);
		native.data = bytes.empty() ? "" : bytes.data();
		native.size = bytes.size();
	}
	return native;
}

} /* namespace detail */

/* Of the settings it reads arch, options, toolkit, emit, flags and timeout. */
inline Result link(const std::vector<Code> &inputs, const Request &settings = {})
{
	auto options = detail::pointers(settings.options);
	auto native = detail::common<cubind_link_request>(settings, options);
	std::vector<cubind_input> natives(inputs.size());
	cubind_result *result = nullptr;

	std::transform(inputs.begin(), inputs.end(), natives.begin(), detail::input);
	native.inputs = natives.data();
	native.input_count = natives.size();
	cubind_status status = cubind_link(&native, &result);
	return { status, result };
}

/* An array in device memory. As an argument of a launch, it stands for its address. */
template <class T> class Buffer
{
	static_assert(std::is_trivially_copyable_v<T>, "a buffer's elements are copied as bytes");

public:
	explicit Buffer(size_t count) : count_(count)
	{
		void *address = nullptr;
		if (count > SIZE_MAX / sizeof(T))
			throw Error(CUBIND_E_NO_MEMORY, "the buffer's size overflows");
		detail::check(cubind_device_alloc(count * sizeof(T), &address));
		address_.reset(address);
	}
	explicit Buffer(const std::vector<T> &values) : Buffer(values.size())
	{
		detail::check(
			cubind_device_copy(get(), values.data(), size() * sizeof(T), nullptr));
	}
	T *get() const noexcept
	{
		return static_cast<T *>(address_.get());
	}
	size_t size() const noexcept
	{
		return address_ ? count_ : 0;
	}
	/* Waits for the work queued on the stream. */
	std::vector<T> to_host(void *stream = nullptr) const
	{
		std::vector<T> values(size());
		detail::check(cubind_device_copy(values.data(), get(), size() * sizeof(T), stream));
		return values;
	}

private:
	struct Free {
		void operator()(void *address) const noexcept
		{
			cubind_device_free(address);
		}
	};
	std::unique_ptr<void, Free> address_;
	size_t count_;
};

struct Extents {
	Extents(uint32_t width, uint32_t height = 1, uint32_t depth = 1)
	    : x(width), y(height), z(depth)
	{
	}
	uint32_t x, y, z;
};

/* What <<<...>>> would hold. The other fields of cubind_launch_config can be set afterwards. */
struct LaunchConfig : cubind_launch_config {
	LaunchConfig(Extents blocks, Extents threads, size_t shared = 0, void *on_stream = nullptr)
	    : cubind_launch_config{}
	{
		struct_size = sizeof(cubind_launch_config);
		grid[0] = blocks.x, grid[1] = blocks.y, grid[2] = blocks.z;
		block[0] = threads.x, block[1] = threads.y, block[2] = threads.z;
		shared_bytes = shared;
		stream = on_stream;
	}
};

namespace detail
{

template <class T> const T &by_value(const T &value)
{
	static_assert(std::is_trivially_copyable_v<T> && !std::is_array_v<T>,
		      "a kernel's argument is copied as bytes: pass a number, a device pointer, "
		      "a cubind::Buffer or a plain struct");
	return value;
}

template <class T> T *by_value(const Buffer<T> &buffer)
{
	return buffer.get();
}

template <class... Values>
void launch(cubind_kernel *kernel, const LaunchConfig &config, const Values &...values)
{
	std::array<cubind_argument, sizeof...(Values)> arguments{ { { std::addressof(values),
								      sizeof(values) }... } };
	check(cubind_launch_checked(kernel, &config, arguments.data(), arguments.size()));
}

} /* namespace detail */

/* It keeps its module loaded. */
class Kernel
{
public:
	cubind_kernel *get() const noexcept
	{
		return kernel_.get();
	}
	std::string_view name() const noexcept
	{
		return cubind_kernel_name(get());
	}

	/*
	 * Queues it and returns. A wrong number or size of arguments throws, and launches nothing;
	 * a type that cannot be an argument does not compile. Needs a driver of CUDA 12.4 or later.
	 */
	template <class... Arguments>
	void launch(const LaunchConfig &config, const Arguments &...arguments) const
	{
		detail::launch(get(), config, detail::by_value(arguments)...);
	}

private:
	friend class Module;
	explicit Kernel(std::shared_ptr<cubind_kernel> kernel) : kernel_(std::move(kernel))
	{
	}
	std::shared_ptr<cubind_kernel> kernel_;
};

/* Loaded code. It is unloaded with its last copy or kernel, so wait for its launches first. */
class Module
{
public:
	explicit Module(const Code &code)
	{
		cubind_load_request request{};
		cubind_module *loaded = nullptr;
		request.struct_size = sizeof(request);
		request.input = detail::input(code);
		detail::check(cubind_load(&request, &loaded));
		module_.reset(loaded, cubind_module_free);
	}
	cubind_module *get() const noexcept
	{
		return module_.get();
	}
	Kernel kernel(const std::string &name) const
	{
		cubind_kernel *found = nullptr;
		detail::check(cubind_module_kernel(get(), name.c_str(), &found));
		return Kernel({ module_, found });
	}

private:
	std::shared_ptr<cubind_module> module_;
};

/* Waits for the work queued on the stream, and throws if it had a fault. */
inline void synchronize(void *stream = nullptr)
{
	detail::check(cubind_device_wait(stream));
}

} /* namespace cubind */

#endif

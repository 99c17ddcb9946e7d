#include "common/base/origin.h"

#include <ctype.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/names.h"
#include "common/base/wrappers.h"

/* All lists end in NULL. */
#define LIST(name, ...) static const char *const name[] = { __VA_ARGS__, NULL }

LIST(installed_prefixes, "/usr/lib", "/usr/bin/", "/usr/sbin/", "/usr/local/lib", "/usr/local/bin/", "/usr/local/sbin/",
     "/lib/", "/lib64/", "/bin/", "/sbin/", "/nix/store/", "/snap/");

/* These are foreign wherever a toolchain or a container keeps them. */
LIST(runtime_libraries, "libc.so", "libc-2.", "ld-linux", "ld-2.", "ld-musl", "libm.so", "libdl.so", "libpthread",
     "libstdc++", "libc++", "libgcc_s", "libgomp", "libomp.", "libstd-", "libjemalloc", "libtcmalloc", "libmimalloc",
     "libjvm.", "libjava.", "libjli.", "libnode.", "libcoreclr.");

/* Where compilers and package managers keep sources and libraries. */
LIST(package_places, "/usr/include/", "/usr/local/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/",
     "/libstdc++-v3/", "/usr/src/rustc-", "/usr/src/googletest/", "/rust/deps/", "/rustlib/", "/library/core/src/",
     "/library/alloc/src/", "/library/std/src/", "/registry/src/index.crates.io-", "/registry/src/github.com-",
     "cargo/registry/", "cargo/git/", "/pkg/mod/", "/.conan", "/vcpkg/", "/vcpkg_installed/", "/site-packages/",
     "/dist-packages/", "/gems/", "/sysdeps/", "/usr/lib/go-", "/usr/share/go-", "/usr/share/gocode/",
     "/usr/lib/golang/", "/usr/local/go/", "/runtime/cgo/", "/usr/lib/ldc/");

LIST(script_places, "/gems/", "/lib/ruby/", "/site-packages/", "/lib/python", "/dist-packages/", "<frozen ");

LIST(vendor_folders, "third_party", "third-party", "thirdparty", "ThirdParty", "3rdparty", "3rd_party", "3rdParty",
     "vendor", "vendored", "external", "externals", "extern", "deps", "_deps", "subprojects", "submodules", "bundled",
     "node_modules", "nlohmann", "boost", "absl", "spdlog", "rapidjson", "Eigen", "asio");

/* Libraries that are copied into a tree as a file or two. */
LIST(vendored_files, "json.hpp", "sqlite3.c", "stb_", "cJSON.c", "miniz.", "lodepng.", "httplib.h", "catch.hpp",
     "catch_amalgamated.", "doctest.h", "pugixml.", "tinyxml2.", "simdjson.", "yyjson.", "khash.h", "mongoose.c");

LIST(standard_namespaces, "std::", "__gnu_cxx::", "__cxxabiv1::", "alloc::", "hashbrown::", "__rustc::", "runtime.",
     "x_cgo_", "_cgo_", "_cgoexp_", "crosscall");

/* Libraries that are mostly headers. A program may have a namespace `core` too, so Rust's is told by its modules. */
LIST(library_namespaces, "nlohmann::", "fmt::v", "boost::", "absl::", "spdlog::", "rapidjson::", "Eigen::", "folly::",
     "google::protobuf::", "testing::", "Catch::", "doctest::", "asio::", "tbb::", "pybind11::", "YAML::", "cereal::",
     "core::ptr::", "core::clone::", "core::slice::", "core::str::", "core::array::", "core::cell::", "core::convert::",
     "serde::", "serde_json::", "tokio::", "v8::", "node::");

LIST(java_platform, "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", "clojure.");
LIST(java_libraries, "org.apache.", "org.springframework.", "org.eclipse.", "org.rocksdb.", "org.lwjgl.", "io.netty.",
     "io.grpc.", "com.google.", "com.fasterxml.");
LIST(node_packages, "/usr/share/nodejs/", "/usr/lib/nodejs/");

static bool starts_with(const char *text, const char *prefix)
{
	return *text == *prefix && strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && !starts_with(text, *prefixes))
		prefixes++;
	return *prefixes != NULL;
}

static bool contains_any(const char *text, const char *const *parts)
{
	while (*parts && !strstr(text, *parts))
		parts++;
	return *parts != NULL;
}

bool path_has_folder(const char *path, const char *name)
{
	size_t length = strlen(name);
	for (const char *found = path; length && (found = strstr(found, name)); found++)
		if ((found == path || found[-1] == '/') && found[length] == '/')
			return true;
	return false;
}

static bool is_in_vendor_folder(const char *path)
{
	AUTO_FREE char *direct = path_without_detours(path);
	for (const char *const *name = vendor_folders; *name; name++)
		if (path_has_folder(direct ?: path, *name))
			return true;
	return false;
}

bool module_is_installed(const char *module)
{
	return starts_with_any(module, installed_prefixes);
}

bool module_is_shared_library(const char *module)
{
	const char *suffix = strstr(path_base_name(module), ".so");
	return suffix && (!suffix[3] || suffix[3] == '.');
}

bool module_is_node(const char *module)
{
	const char *name = path_base_name(module);
	return strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 || starts_with(name, "libnode.");
}

/* libruby-3.1.so belongs to ruby3.1, and so does all that lies in a folder named ruby. */
static bool belongs_to_program(const char *library, const char *program)
{
	enum { SHORTEST_NAME = 3 };
	if (starts_with(library, "/usr/local/") && starts_with(program, "/usr/local/"))
		return true;
	const char *name = path_base_name(program);
	size_t length = 0;
	while (isalpha((unsigned char)name[length]) || (length && length < SHORTEST_NAME && name[length]))
		length++;
	/* The loader names a library by the way that it took, which may lead through the program's folder. */
	AUTO_FREE char *direct = path_without_detours(library);
	for (const char *slash = direct ?: library; length >= SHORTEST_NAME && (slash = strchr(slash, '/')); slash++) {
		const char *part = slash + 1 + (starts_with(slash + 1, "lib") ? strlen("lib") : 0);
		if (strncmp(part, name, length) == 0 && !isalpha((unsigned char)part[length]))
			return true;
	}
	return false;
}

enum origin origin_of_module(const char *module, const char *program)
{
	if (*module == '[' || starts_with_any(path_base_name(module), runtime_libraries))
		return ORIGIN_FOREIGN;
	if (!module_is_shared_library(module))
		return ORIGIN_OWN_LINE;
	if (module_is_installed(module) ? !belongs_to_program(module, program) : contains_any(module, package_places))
		return ORIGIN_FOREIGN;
	return is_in_vendor_folder(module) ? ORIGIN_VENDORED : ORIGIN_OWN_LINE;
}

enum origin origin_of_source(const char *file)
{
	if (starts_with(file, "/rustc/") || contains_any(file, package_places))
		return ORIGIN_FOREIGN;
	const char *name = path_base_name(file);
	bool generated = strstr(name, ".pb.") || starts_with(name, "moc_");
	if (generated || starts_with_any(name, vendored_files) || is_in_vendor_folder(file) ||
	    strstr(file, "/include/fmt/"))
		return ORIGIN_VENDORED;
	return ORIGIN_OWN_LINE;
}

/* Rust's "<T as core::convert::Into<U>>::into" is the standard library's, as no crate's name comes before the trait. */
static bool is_blanket_implementation(const char *function)
{
	const char *trait = *function == '<' ? strstr(function, " as ") : NULL;
	return trait && !memchr(function, ':', trait - function) &&
	       (starts_with(trait, " as core::") || starts_with(trait, " as std::"));
}

enum origin origin_of_function(const char *function)
{
	const char *name = name_without_return_type(function);
	name += strspn(name, "<&");
	/* Rust's derive macros, serde's among them, put what they write in a constant named `_`. */
	bool derived = strstr(function, "::_::") != NULL;
	bool made_by_cgo = strstr(function, "._Cfunc_") || strstr(function, "._C2func_") || strstr(function, "._cgo_");
	if (derived || made_by_cgo || strcmp(name, "_start") == 0 || starts_with(name, "__libc_") ||
	    starts_with_any(name, standard_namespaces) || is_blanket_implementation(function))
		return ORIGIN_FOREIGN;
	if (starts_with_any(name, library_namespaces) || is_named_like_allocator(function))
		return ORIGIN_VENDORED;
	return ORIGIN_OWN_LINE;
}

enum origin origin_of_script(const char *file)
{
	return contains_any(file, script_places) ? ORIGIN_FOREIGN : ORIGIN_OWN_LINE;
}

enum origin origin_of_java_method(const char *method)
{
	if (starts_with_any(method, java_platform))
		return ORIGIN_FOREIGN;
	return starts_with_any(method, java_libraries) ? ORIGIN_VENDORED : ORIGIN_OWN_LINE;
}

enum origin origin_of_generated_code(const char *function, const char *file)
{
	bool is_of_dotnet = strstr(function, " [System.") || strstr(function, " [Microsoft.");
	if (is_of_dotnet || starts_with(file, "node:"))
		return ORIGIN_FOREIGN;
	if (starts_with_any(file, node_packages))
		return ORIGIN_VENDORED;
	return MIN(origin_of_script(file), origin_of_source(file));
}

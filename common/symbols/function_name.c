#include "common/symbols/function_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty declares its own. */
#include <libiberty/demangle.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

enum {
	/* The demangler's stack use grows with the name; its own limit refuses names that real templates have. */
	MANGLED_LIMIT_BYTES = 16 << 10,
};

static bool is_d_symbol(const char *name)
{
	return name[0] == '_' && name[1] == 'D' && (isdigit((unsigned char)name[2]) || strcmp(name, "_Dmain") == 0);
}

bool function_name_is_mangled(const char *name)
{
	return (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R')) || is_d_symbol(name);
}

static bool is_clone_suffix(const char *dot)
{
	static const char *const suffixes[] = { "isra",     "constprop",  "cold",        "part",   "clone", "llvm",
						"lto_priv", "localalias", "specialized", "__uniq", "__part" };
	/* Rust's older scheme writes "::" as "..". */
	if (dot[-1] == '.')
		return false;
	size_t length = strcspn(dot + 1, ".");
	for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++)
		if (strlen(suffixes[i]) == length && memcmp(dot + 1, suffixes[i], length) == 0)
			return true;
	return length && strspn(dot + 1, "0123456789") == length;
}

static void cut_suffixes(char *name)
{
	name[strcspn(name, "@")] = '\0';
	for (char *dot = name; *dot && (dot = strchr(dot + 1, '.'));)
		if (is_clone_suffix(dot))
			*dot = '\0';
}

char *function_name_for_display(const char *name)
{
	static const char glibc_internal[] = "__GI_";
	if (strncmp(name, glibc_internal, strlen(glibc_internal)) == 0)
		name += strlen(glibc_internal);
	char *bare = must_strdup(name);
	cut_suffixes(bare);
	if (!function_name_is_mangled(bare) || strlen(bare) > MANGLED_LIMIT_BYTES)
		return bare;

	/* Rust before C++: its older scheme is also valid C++. */
	char *demangled = is_d_symbol(bare) ? dlang_demangle(bare, 0) : rust_demangle(bare, 0);
	if (!demangled)
		demangled = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
	if (!demangled)
		return bare;
	free(bare);
	return demangled;
}

/* Read as C++, Rust's older scheme gives "a::_$LT$b$GT$::h0123456789abcdef". This puts the symbol together again. */
static char *demangle_rust_path(const char *path)
{
	enum { HASH_DIGITS = 16 };
	const char *hash = strrchr(path, ':');
	if (!hash || hash[1] != 'h' || strlen(hash + 2) != HASH_DIGITS)
		return NULL;
	AUTO(buffer_deinit) struct buffer symbol = { 0 };
	buffer_printf(&symbol, "_ZN");
	for (const char *part = path; *part; part += strspn(part, ":")) {
		int length = strcspn(part, ":");
		buffer_printf(&symbol, "%d%.*s", length, length, part);
		part += length;
	}
	buffer_printf(&symbol, "E");
	return symbol.length > MANGLED_LIMIT_BYTES ? NULL : rust_demangle(symbol.bytes, 0);
}

char *function_name_from_kde(const char *name)
{
	const char *clone = strstr(name, " [clone ");
	AUTO_FREE char *bare = must_strndup(name, clone ? (size_t)(clone - name) : strlen(name));
	return demangle_rust_path(bare) ?: function_name_for_display(bare);
}

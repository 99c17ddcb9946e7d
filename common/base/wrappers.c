#include "common/base/wrappers.h"

#include <string.h>

#include "common/base/macros.h"
#include "common/base/names.h"

/* Whole names, apart from a parameter list or a compiler's suffix such as ".part.0". A `*` ends a prefix. */
static const char *const wrapper_names[] = {
	/* C */
	"malloc", "calloc", "realloc", "reallocarray", "reallocf", "posix_memalign", "aligned_alloc", "memalign",
	"valloc", "pvalloc", "mmap", "mmap64", "mremap", "strdup", "strndup", "wcsdup", "memdup", "asprintf",
	"vasprintf", "asprintf_chk", "vasprintf_chk", "vasprintf_internal", "getdelim", "getline", "obstack_*",
	"call_chunkfun", "dynarray_emplace_enlarge", "dynarray_resize*", "scratch_buffer_grow*",
	"scratch_buffer_set_array_size", "rtld_malloc", "rtld_calloc", "rtld_realloc",
	/* Checked allocation, as gnulib, libiberty, git and many others spell it */
	"xmalloc*", "xcalloc", "xrealloc*", "xzalloc", "xstrdup", "xstrndup", "xmemdup*", "xnmalloc", "xnrealloc",
	"x2realloc", "x2nrealloc", "xpalloc", "ximalloc", "xirealloc", "xasprintf", "xvasprintf", "do_xmalloc*",
	"emalloc", "ecalloc", "erealloc", "estrdup", "safe_malloc", "safe_calloc", "safe_realloc", "sh_xmalloc",
	"sh_xrealloc", "ckmalloc", "ckrealloc", "rpl_malloc", "rpl_calloc", "rpl_realloc", "objalloc_alloc",
	"bfd_alloc", "bfd_zalloc", "bfd_malloc", "ggc_internal_*", "ggc_realloc",
	/* C++ */
	"operator new*", "std::*", "gnu_cxx::*", "cxa_allocate_exception", "boost::container::*",
	"absl::container_internal::*", "llvm::allocate_buffer", "llvm::safe_malloc", "llvm::safe_calloc",
	"llvm::safe_realloc", "llvm::SmallVector*", "llvm::MallocAllocator::*", "llvm::BumpPtrAllocatorImpl*",
	"QArrayData::*", "QListData::*", "QHashData::*",
	/* The Java virtual machine */
	"AllocateHeap", "ReallocateHeap", "Arena::grow", "ChunkPool::allocate",
	/* V8's ways from JavaScript to C++ */
	"Builtins_*",
	/* Rust */
	"alloc::alloc::*", "alloc::raw_vec::*", "alloc::vec::*", "alloc::string::*", "alloc::boxed::*",
	"alloc::sync::*", "alloc::rc::*", "alloc::collections::*", "alloc::slice::*", "alloc::str::*", "alloc::fmt::*",
	"alloc::borrow::*", "alloc::ffi::*", "core::iter::*", "core::fmt::*", "core::ops::*", "core::option::*",
	"core::result::*", "hashbrown::*", "rust_alloc*", "rust_realloc", "rdl_alloc*", "rdl_realloc", "rg_alloc*",
	"rg_realloc", "rustc::*",
	/* GLib */
	"g_malloc*", "g_realloc*", "g_try_malloc*", "g_try_realloc*", "g_slice_alloc*", "g_strdup*", "g_strndup",
	"g_memdup*", "g_strconcat", "g_vasprintf", "g_aligned_alloc*",
	/* Ruby, Python, Perl, Lua, PHP */
	"ruby_xmalloc*", "ruby_xcalloc*", "ruby_xrealloc*", "ruby_sized_xrealloc*", "ruby_mimmalloc", "ruby_strdup",
	"objspace_xmalloc*", "objspace_xcalloc", "objspace_xrealloc*", "rb_xmalloc_mul_add*", "rb_xcalloc_mul_add*",
	"rb_xrealloc_mul_add", "rb_aligned_malloc", "rb_gc_impl_malloc", "rb_gc_impl_calloc", "rb_gc_impl_realloc",
	"PyMem_*", "PyObject_Malloc", "PyObject_Calloc", "PyObject_Realloc", "PyObject_ArenaMmap",
	"PyObject_VirtualAlloc", "pymalloc_*", "new_arena", "allocate_from_new_pool", "Perl_safesys*", "luaM_*",
	"l_alloc", "zend_malloc", "zend_realloc",
	/* Databases and servers */
	"sqlite3Malloc*", "sqlite3Realloc", "sqlite3MemMalloc", "sqlite3MemRealloc", "sqlite3_malloc*",
	"sqlite3_realloc*", "sqlite3DbMalloc*", "sqlite3DbRealloc*", "sqlite3DbStrDup", "sqlite3DbStrNDup",
	"mallocWithAlarm", "dbMallocRawFinish", "dbReallocFinish", "zmalloc*", "zcalloc*", "zrealloc*", "ztrymalloc*",
	"ztrycalloc*", "ztryrealloc*", "zstrdup", "palloc*", "repalloc*", "MemoryContextAlloc*", "AllocSetAlloc*",
	"AllocSetRealloc", "AllocSetContextCreate*", "my_malloc", "my_realloc", "ngx_alloc", "ngx_calloc",
	"ngx_memalign", "ngx_palloc*", "ngx_pnalloc", "ngx_pcalloc", "apr_palloc", "apr_pcalloc", "pool_get_from_os",
	"pool_alloc_nocache", "ck_realloc_u32", "isc__mem_get", "isc__mem_reget", "isc__mem_alloc*",
	"isc__mem_reallocate", "isc__mem_strdup", "isc__mem_strndup", "isc__mempool_get",
	/* Libraries */
	"CRYPTO_malloc", "CRYPTO_zalloc", "CRYPTO_realloc", "CRYPTO_strdup", "CRYPTO_strndup", "CRYPTO_memdup",
	"av_malloc*", "av_calloc", "av_realloc*", "av_strdup", "uv__malloc", "uv__calloc", "uv__realloc", "event_mm_*",
	"uprv_malloc*", "uprv_calloc*", "uprv_realloc*", "AcquireMagickMemory", "AcquireQuantumMemory",
	"AcquireAlignedMemory", "AcquireCriticalMemory", "ResizeMagickMemory", "ResizeQuantumMemory",
	"gmp_default_allocate", "gmp_default_reallocate", "gmpz_realloc", "mpfr_allocate_func",
	/* Other allocators, and the hooks for pools */
	"mallocx", "rallocx", "je_*", "tc_malloc", "tc_calloc", "tc_realloc", "tc_new*", "mi_malloc*", "mi_calloc*",
	"mi_zalloc*", "mi_realloc*", "mi_new*", "heaptrack_malloc", "heaptrack_realloc"
};

/* Members of any class or namespace. */
static const char *const wrapper_members[] = { "operator new*", "malloc", "calloc", "realloc", "strdup" };

/* Inlined frames may lack their namespace, but not their file. */
static const char *const wrapper_folders[] = { "/include/c++/", "/library/alloc/src/", "/library/core/src/",
					       "/library/std/src/", "/hashbrown-" };

static const char *skip_prefix(const char *name, const char *prefix)
{
	size_t length = strlen(prefix);
	return strncmp(name, prefix, length) == 0 ? name + length : name;
}

/* glibc's debug data calls strdup __GI___strdup. Rust's methods look like <alloc::vec::Vec<T> as Clone>::clone. */
static const char *skip_decoration(const char *name)
{
	name = skip_prefix(skip_prefix(name, "__GI_"), "__libc_");
	return name + strspn(name, "_<");
}

static bool name_matches(const char *name, const char *pattern)
{
	for (; *pattern && *pattern == *name; pattern++)
		name++;
	return *pattern == '*' || (!*pattern && strchr("(.@ ", *name));
}

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (*name == *patterns[i] && name_matches(name, patterns[i]))
			return true;
	return false;
}

bool is_allocator_wrapper(const char *function, const char *file)
{
	const char *name = skip_decoration(name_without_return_type(function));
	const char *member = name_of_member(name);
	if (matches_any(name, wrapper_names, ARRAY_LENGTH(wrapper_names)) ||
	    (member && matches_any(member, wrapper_members, ARRAY_LENGTH(wrapper_members))))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(wrapper_folders); i++)
		if (strstr(file, wrapper_folders[i]))
			return true;
	/* Without its underscores, HAProxy's function would have a name that many programs use. */
	return strstr(function, " as alloc::") || name_matches(function, "__pool_alloc");
}

bool is_named_like_allocator(const char *function)
{
	static const char *const endings[] = { "_malloc",   "_mallocz",  "_calloc", "_realloc", "_zalloc",  "_xmalloc",
					       "_xcalloc",  "_xrealloc", "_strdup", "_strndup", "_xstrdup", "_memdup",
					       "_memalign", "Malloc",    "Calloc",  "Realloc",  "Strdup" };
	size_t length = strcspn(function, "(");
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
		size_t ending = strlen(endings[i]);
		if (length >= ending && memcmp(function + length - ending, endings[i], ending) == 0)
			return true;
	}
	return false;
}

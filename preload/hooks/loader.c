/* What a program may ask of the loader, or of a runtime that it loads, and that concerns the recording. */
#include <dlfcn.h>

#include "preload/platform/hook.h"
#include "preload/record/recorder.h"

/* The real call is a jump, since the loader takes the search path from its caller. */
HOOK(HOOK_ANY, void *, dlmopen, Lmid_t namespace_id, const char *path, int flags)
{
	if (namespace_id != LM_ID_BASE)
		recorder_note_text(WIRE_TEXT_MISSING,
				   "libraries loaded by dlmopen have a malloc of their own, which is not "
				   "recorded; load them with dlopen instead");
	if (namespace_id != LM_ID_BASE && !libc_lists_all_namespaces())
		recorder_note_text(WIRE_TEXT_MISSING, "before glibc 2.35, stacks through libraries loaded by dlmopen "
						      "lack names and may lack frames");
	return REAL(dlmopen)(namespace_id, path, flags);
}

/* AddressSanitizer ends a program in which it is not the first library, lest its malloc be passed over. Ours calls it.
 * A program that defines this function itself comes before us, and needs --asan. */
__attribute__((visibility("default"))) const char *asan_default_options(void) __asm__("__asan_default_options");

const char *asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

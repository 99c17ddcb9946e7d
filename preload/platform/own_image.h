/* Where the library itself lies. The linker puts these at its start, the end of its code, and its end. */
#pragma once

extern const char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char own_code_end[] __asm__("__etext") __attribute__((visibility("hidden")));
extern const char own_end[] __asm__("_end") __attribute__((visibility("hidden")));

/* gcc does not pass the attribute on for a renamed symbol, and the linker would export this one. */
__asm__(".hidden _end");

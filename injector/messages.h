#pragma once

/* Prints "heaptrack: " and a line to standard error. Control characters in it are escaped. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

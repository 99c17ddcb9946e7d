/* Messages from a command to its user. */
#pragma once

/* One line on standard error, after the command's name, and safe for a terminal whatever the arguments hold. */
void say_as(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

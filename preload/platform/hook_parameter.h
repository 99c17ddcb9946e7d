/* A trampoline passes its hook to a handler in the handler's last parameter. As a double, that is in the first vector
 * register however many come before it, which leaves all integer registers to the entry. */
#pragma once

#include <string.h>

typedef double machine_hook_parameter;

static inline const void *machine_hook_of(machine_hook_parameter parameter)
{
	const void *hook;
	memcpy(&hook, &parameter, sizeof hook);
	return hook;
}

static inline machine_hook_parameter machine_parameter_of(const void *hook)
{
	machine_hook_parameter parameter;
	memcpy(&parameter, &hook, sizeof parameter);
	return parameter;
}

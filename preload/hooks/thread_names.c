/* A thread reads its name again after any thread has been renamed. */
#include <pthread.h>
#include <sys/prctl.h>

#include "preload/hook.h"
#include "preload/recording.h"

HOOK(HOOK_ANY, int, pthread_setname_np, pthread_t thread, const char *name)
{
	int error = REAL(pthread_setname_np)(thread, name);
	recording_advance_epoch();
	return error;
}

HOOK(HOOK_ANY, int, prctl, int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d)
{
	int result = REAL(prctl)(option, a, b, c, d);
	if (option == PR_SET_NAME)
		recording_advance_epoch();
	return result;
}

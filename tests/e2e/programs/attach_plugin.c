// build: -shared -fPIC
/* plugin_run leaks 41 bytes. With STUCK in the environment, the constructor waits for the stop file. */
#include "attach_common.h"

__attribute__((constructor)) static void start(void)
{
	if (!getenv("STUCK"))
		return;
	say("READY\n");
	wait_for_stop();
}

void plugin_run(void)
{
	static void *volatile block;
	block = malloc(41);
	REQUIRE(block);
}

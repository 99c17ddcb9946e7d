/* Behaviours that use the dynamic loader. */
#include "hostile.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;

/* The two plugins take turns at the same addresses, with different names and frame sizes. */
static void call_plugin(struct job *job, bool apart)
{
	bool first = pick(job, 2);
	char path[4096];
	snprintf(path, sizeof path, "%s-%c.so", program_path, first ? 'a' : 'b');
	REQUIRE(pthread_mutex_lock(&loader_lock) == 0);
	void *plugin = apart ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW)
			     : dlopen(path, pick(job, 2) ? RTLD_NOW : RTLD_LAZY | RTLD_GLOBAL);
	REQUIRE(plugin);
	void (*route)(struct job *, work *) = dlsym(plugin, first ? "route_plugin_a" : "route_plugin_b");
	REQUIRE(route && !dlerror());
	REQUIRE(pthread_mutex_unlock(&loader_lock) == 0);

	struct job inner = job_split(job);
	inner.route = first ? ROUTE_PLUGIN_A : ROUTE_PLUGIN_B;
	route(&inner, proceed);

	REQUIRE(pthread_mutex_lock(&loader_lock) == 0);
	REQUIRE(dlclose(plugin) == 0);
	REQUIRE(!dlsym(RTLD_DEFAULT, "no_such_symbol"));
	REQUIRE(pthread_mutex_unlock(&loader_lock) == 0);
	nap(job);
	REQUIRE(dlerror());
}

void in_plugin(struct job *job)
{
	call_plugin(job, false);
}

void in_other_namespace(struct job *job)
{
	call_plugin(job, true);
}

static _Thread_local struct job *job_of_constructor;

/* The plugins call this from their constructors and destructors, while the loader holds its lock. */
void plugin_comes_or_goes(void)
{
	if (!job_of_constructor)
		return;
	route_plain(job_of_constructor, use_heap);
	if (pick(job_of_constructor, 4) == 0)
		nap(job_of_constructor);
}

void in_constructor(struct job *job)
{
	char path[4096];
	snprintf(path, sizeof path, "%s-a.so", program_path);
	REQUIRE(pthread_mutex_lock(&loader_lock) == 0);
	job_of_constructor = job;
	void *plugin = dlopen(path, RTLD_NOW);
	REQUIRE(plugin && dlclose(plugin) == 0);
	job_of_constructor = NULL;
	REQUIRE(pthread_mutex_unlock(&loader_lock) == 0);
	proceed(job);
}

static int work_in_callback(struct dl_phdr_info *module, size_t size, void *job)
{
	use_heap(job);
	return module && size;
}

void in_loader_callback(struct job *job)
{
	REQUIRE(pthread_mutex_lock(&loader_lock) == 0);
	REQUIRE(dl_iterate_phdr(work_in_callback, job) == 1);
	REQUIRE(pthread_mutex_unlock(&loader_lock) == 0);
	proceed(job);
}

/* heaptrack-export: follows a run, and feeds it to a continuous profiler. */
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "analyze/fleet/exporter.h"
#include "analyze/fleet/messages.h"
#include "common/base/cleanup.h"
#include "common/base/options.h"

enum status { STATUS_OK, STATUS_FAILED, STATUS_USAGE };

static enum status complain(enum status status, const struct error *err)
{
	say("%s%s", err->text, status == STATUS_USAGE ? " (see --help)" : "");
	return status;
}

/* Each running process takes two descriptors. */
static void allow_many_files(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int main(int argc, char **argv)
{
	struct error err;
	AUTO(export_options_deinit) struct export_options options = { 0 };
	if (!export_options_parse(&options, argc, argv, &err))
		return complain(STATUS_USAGE, &err);
	if (options_answer("heaptrack-export", options.help, options.version, export_options_help))
		return STATUS_OK;
	signal(SIGPIPE, SIG_IGN);
	/* This asks heaptrack to rotate, and may be sent to a whole service. */
	signal(SIGUSR1, SIG_IGN);
	allow_many_files();
	/* Each file has buffers that are mostly unused. Mapped by themselves they cost little, and go with the file. */
	mallopt(M_MMAP_THRESHOLD, 32 << 10);
	AUTO(exporter_deinit) struct exporter exporter;
	if (!exporter_init(&exporter, &options, &err))
		return complain(STATUS_USAGE, &err);
	if (options.check)
		return STATUS_OK;
	if (!exporter_start(&exporter, &err))
		return complain(STATUS_FAILED, &err);
	return exporter_run(&exporter) ? STATUS_OK : STATUS_FAILED;
}

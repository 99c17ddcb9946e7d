#include "injector/attach/subprocess.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct report {
	bool succeeded;
	struct error err;
	char context[];
};

bool run_in_subprocess(bool (*work)(void *context, struct error *err), void *context, size_t context_bytes,
		       struct error *err)
{
	size_t report_bytes = sizeof(struct report) + context_bytes;
	struct report *report = mmap(NULL, report_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (report == MAP_FAILED)
		return fail_errno(err, "cannot map memory");
	error_set(&report->err, "the process that heaptrack started for attaching was killed");
	pid_t helper = fork();
	if (helper == 0) {
		/* Out of reach of signals to our process group, too. */
		setsid();
		report->succeeded = work(context, &report->err);
		memcpy(report->context, context, context_bytes);
		_exit(0);
	}
	if (helper < 0)
		error_set_errno(&report->err, "cannot start a process");
	else
		TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
	bool succeeded = report->succeeded;
	if (succeeded)
		memcpy(context, report->context, context_bytes);
	else
		*err = report->err;
	munmap(report, report_bytes);
	return succeeded;
}

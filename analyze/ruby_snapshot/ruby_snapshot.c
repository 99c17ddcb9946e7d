/* The dump travels through a nameless file in the Ruby process, so that neither its user nor its view of the file
 * system matters. The file begins with a page for the state of the job. Unlike a pipe, it can neither block Ruby nor
 * send it SIGPIPE if we die. */
#include "analyze/ruby_snapshot/ruby_snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "analyze/ruby_snapshot/ruby_job.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/remote/library.h"

enum { STATE_BYTES = 4096, COPY_BYTES = 1 << 16, START_WAIT_MS = 10000, NUDGE_EVERY_MS = 200, POLL_US = 2000 };

/* A job runs as a signal's trap does, where `require` is forbidden, hence the thread. Ruby lets other threads run
 * whenever it writes, so a heap of moderate size is dumped into a string first: that gives one consistent moment.
 * Before Ruby 3 that takes far too long. */
#define DUMP_CODE \
	"::Thread.new(%d, %d, %s, %d) { |pid, fd, trace, state_bytes; io, text, failure|\n" \
	"  next unless ::Process.pid == pid\n" \
	"  begin\n" \
	"    io = ::File.for_fd(fd, 'wb')\n" \
	"    next unless io.size.zero?\n" \
	"    io.write('started'.ljust(state_bytes, \"\\0\"))\n" \
	"    io.flush\n" \
	"    require 'objspace'\n" \
	"    ::ObjectSpace.trace_object_allocations_start if trace\n" \
	"    if ::RUBY_VERSION >= '3' && ::GC.stat(:heap_live_slots) < 2_000_000\n" \
	"      io.write(text = ::ObjectSpace.dump_all(output: :string))\n" \
	"    else\n" \
	"      ::ObjectSpace.dump_all(output: io)\n" \
	"    end\n" \
	"    io.flush\n" \
	"    io.pwrite(\"done\\0\", 0)\n" \
	"  rescue ::Exception => failure\n" \
	"    io.pwrite(\"failed: #{failure.message[0, 200]}\\0\", 0) rescue nil\n" \
	"  ensure\n" \
	"    text&.clear\n" \
	"    io.close rescue nil\n" \
	"  end\n" \
	"}"

struct transfer {
	struct ruby ruby;
	int inner_fd; /* In Ruby. */
	int from, to;
	off_t copied_up_to;
};

static void inner_file_path(const struct transfer *transfer, char path[static 64])
{
	snprintf(path, 64, "/proc/%d/fd/%d", transfer->ruby.target.pid, transfer->inner_fd);
}

/* The process could have swapped the descriptor for a file that only we may write, so it is looked at first. */
static bool open_inner_file(struct transfer *transfer, struct error *err)
{
	char path[64];
	inner_file_path(transfer, path);
	AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat file;
	if (handle < 0 || fstat(handle, &file) != 0)
		return fail_errno(err, "cannot open %s", path);
	if (!S_ISREG(file.st_mode) || file.st_nlink != 0 || file.st_size != 0)
		return fail(err, "%s has replaced the file for the dump; try again", transfer->ruby.target.name);
	snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
	transfer->from = open(path, O_RDWR | O_CLOEXEC);
	return transfer->from >= 0 || fail_errno(err, "cannot open the dump of %s", transfer->ruby.target.name);
}

static bool post_dump(struct transfer *transfer, struct borrowed *borrowed, bool trace_allocations, struct error *err)
{
	if (!remote_create_file(borrowed, "heaptrack-ruby-dump", SIZE_MAX, &transfer->inner_fd, err) ||
	    !open_inner_file(transfer, err))
		return false;
	AUTO_FREE char *code = must_format(DUMP_CODE, borrowed->thread.status.inner_tid, transfer->inner_fd,
					   trace_allocations ? "true" : "false", STATE_BYTES);
	/* Were we to die now, a descriptor left open is better than one that Ruby uses after it is closed. */
	borrow_guard_fd(borrowed, -1);
	if (ruby_post_code(&transfer->ruby, borrowed, code, err))
		return true;
	borrow_guard_fd(borrowed, transfer->inner_fd);
	return false;
}

static bool request_dump(struct transfer *transfer, bool trace_allocations, struct error *err)
{
	struct borrowed borrowed;
	if (!ruby_borrow(&transfer->ruby, &borrowed, err))
		return false;
	bool posted = post_dump(transfer, &borrowed, trace_allocations, err);
	borrow_end(&borrowed);
	return posted;
}

static bool ruby_holds_file(const struct transfer *transfer)
{
	char path[64];
	inner_file_path(transfer, path);
	struct stat ours, theirs;
	return fstat(transfer->from, &ours) == 0 && stat(path, &theirs) == 0 && stat_is_same_file(&ours, &theirs);
}

static bool wait_for_start(struct transfer *transfer, struct error *err)
{
	uint64_t start_ms = monotonic_ms(), nudged_ms = start_ms;
	for (; lseek(transfer->from, 0, SEEK_END) == 0 && ruby_holds_file(transfer); usleep(POLL_US)) {
		/* A file that is not empty tells the job, should it still run, to do nothing. */
		if (monotonic_ms() > start_ms + START_WAIT_MS && ftruncate(transfer->from, 1) == 0)
			return fail(
				err,
				"the Ruby in %s came to no safe point within %d s: it is in a long call into native "
				"code; try again when it runs Ruby code",
				transfer->ruby.target.name, START_WAIT_MS / 1000);
		if (monotonic_ms() > nudged_ms + NUDGE_EVERY_MS) {
			ruby_nudge(&transfer->ruby);
			nudged_ms = monotonic_ms();
		}
	}
	return true;
}

/* What has been copied is given back at once, as it counts as the process's memory. */
static bool copy_news(struct transfer *transfer, const char *path, struct error *err)
{
	char bytes[COPY_BYTES];
	for (ssize_t got; (got = pread(transfer->from, bytes, sizeof bytes, transfer->copied_up_to)) > 0;) {
		if (!write_all(transfer->to, bytes, got))
			return fail_errno(err, "cannot write %s", path);
		off_t page_start = ALIGN_DOWN(transfer->copied_up_to, STATE_BYTES);
		transfer->copied_up_to += got;
		fallocate(transfer->from, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page_start,
			  transfer->copied_up_to - page_start);
	}
	return true;
}

static bool receive_dump(struct transfer *transfer, const char *path, struct error *err)
{
	for (bool writing = true; writing; usleep(POLL_US)) {
		writing = ruby_holds_file(transfer);
		if (!copy_news(transfer, path, err))
			return false;
	}
	char state[STATE_BYTES] = "";
	if (pread(transfer->from, state, sizeof state - 1, 0) > 0 && strcmp(state, "done") == 0)
		return true;
	if (strncmp(state, "failed", strlen("failed")) != 0)
		return fail(err, "%s ended before its dump was complete", transfer->ruby.target.name);
	AUTO_FREE char *message = escape_for_terminal(state);
	return fail(err, "the dump in %s %s", transfer->ruby.target.name, message);
}

/* A new file takes the name only once it is whole, and nobody can have opened it while it was readable. */
static bool dump_to_file(struct transfer *transfer, const char *path, bool trace_allocations, struct error *err)
{
	struct stat file;
	bool in_place = lstat(path, &file) == 0 && !S_ISREG(file.st_mode);
	AUTO_FREE char *partial = must_format("%s.XXXXXX", path);
	AUTO_CLOSE int fd =
		in_place ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : mkostemp(partial, O_CLOEXEC);
	if (fd < 0 || fstat(fd, &file) != 0 || (S_ISREG(file.st_mode) && fchmod(fd, 0600) != 0))
		return fail_errno(err, "cannot create %s", path);
	transfer->to = fd;
	bool done = request_dump(transfer, trace_allocations, err) && wait_for_start(transfer, err) &&
		    receive_dump(transfer, path, err) &&
		    (in_place || rename(partial, path) == 0 || fail_errno(err, "cannot create %s", path));
	if (!done && !in_place)
		unlink(partial);
	return done;
}

bool ruby_snapshot(pid_t pid, const char *path, bool trace_allocations, struct error *err)
{
	struct transfer transfer = { .from = -1, .copied_up_to = STATE_BYTES };
	bool done = ruby_open(&transfer.ruby, pid, err) && dump_to_file(&transfer, path, trace_allocations, err);
	if (!done && transfer.from < 0)
		target_blame_end(&transfer.ruby.target, err);
	cleanup_close(&transfer.from);
	ruby_close(&transfer.ruby);
	return done;
}

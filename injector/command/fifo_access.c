#include "injector/command/fifo_access.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "common/base/cleanup.h"
#include "common/protocol/fifo.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"

enum { MOST_ENTRIES = 256, FIXED_ENTRIES = 4 };

struct access_list {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[MOST_ENTRIES];
};

/* The kernel wants the owner first, then the named users, and last the group, the mask and all others. */
static void add_user(int fd, uid_t user, unsigned short owner_rights, unsigned short rights)
{
	struct access_list list = { { POSIX_ACL_XATTR_VERSION },
				    { { ACL_USER_OBJ, owner_rights, ACL_UNDEFINED_ID },
				      { ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID },
				      { ACL_MASK, rights, ACL_UNDEFINED_ID },
				      { ACL_OTHER, 0, ACL_UNDEFINED_ID } } };
	ssize_t bytes = fgetxattr(fd, ACL_ATTRIBUTE, &list, sizeof list - sizeof *list.entries);
	if (bytes < 0 && errno != ENODATA)
		return;
	size_t count = bytes > 0 ? (bytes - sizeof list.header) / sizeof *list.entries : FIXED_ENTRIES, at = 1;
	for (; at < count && list.entries[at].e_tag == ACL_USER; at++)
		if (list.entries[at].e_id == user)
			return;
	memmove(&list.entries[at + 1], &list.entries[at], (count - at) * sizeof *list.entries);
	list.entries[at] = (struct posix_acl_xattr_entry){ ACL_USER, rights, user };
	fsetxattr(fd, ACL_ATTRIBUTE, &list, sizeof list.header + (count + 1) * sizeof *list.entries, 0);
}

void fifo_access_grant(int folder_fd, uid_t user)
{
	struct stat folder, greeting;
	if (fstat(folder_fd, &folder) != 0 || user == folder.st_uid)
		return;
	/* The folder's owner could have put anything under that name. */
	AUTO_CLOSE int fd = openat(folder_fd, FIFO_GREETING_NAME, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	if (fstat(fd, &greeting) != 0 || !S_ISFIFO(greeting.st_mode) || greeting.st_uid != folder.st_uid ||
	    fchmod(folder_fd, (folder.st_mode & ACCESSPERMS) | S_ISVTX) != 0)
		return;
	add_user(folder_fd, user, ACL_READ | ACL_WRITE | ACL_EXECUTE, ACL_WRITE | ACL_EXECUTE);
	add_user(fd, user, ACL_READ | ACL_WRITE, ACL_READ | ACL_WRITE);
}

/* root.h - a process's root directory, which stays usable after the process has exited. */
#ifndef LOCKSTEP_ROOT_H
#define LOCKSTEP_ROOT_H

#include <stdint.h>

struct root;

/* The root of a thread, or with id 0 our own. NULL if it is gone. The caller holds it. */
struct root *root__new(uint32_t id);
struct root *root__hold(struct root *root); /* both accept NULL */
void root__drop(struct root *root);

/*
 * Opens a file for reading, resolving every link inside the root. Anything but a regular file with
 * contents is refused unopened, so no FIFO blocks and no device is woken. Returns an fd or -errno.
 */
int root__open(const struct root *root, const char *path);
/* The same for one of /proc's links to a file. */
int root__open_link(const char *link);
/* The same for an O_PATH descriptor, which it closes, or -1 with errno set. */
int root__reopen(int handle, int access);

#endif

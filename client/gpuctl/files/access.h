/* Who may use a file. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Gives the open file the owner, group, mode, ACL and extended attributes of the one at `path`, which `old`
 * describes. False if it could not be made to admit the same users. */
bool access_copy(int fd, const char *path, const struct stat *old);

// Stands in front of the system's <spawn.h> when the wheel is built, to add a call of glibc 2.34.
#pragma once

#include <dirent.h>
#include <errno.h>
#include_next <spawn.h>
#include <stdlib.h>

/// Closes, in the child, those descriptors from `lowest` up that are open now.
inline int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions,
                                                    int lowest) {
  DIR* const descriptors = opendir("/proc/self/fd");
  if (!descriptors) return errno;
  int error = 0;
  for (const dirent* entry; error == 0 && (entry = readdir(descriptors));) {
    const int descriptor = atoi(entry->d_name);
    if (descriptor >= lowest) error = posix_spawn_file_actions_addclose(actions, descriptor);
  }
  closedir(descriptors);
  return error;
}

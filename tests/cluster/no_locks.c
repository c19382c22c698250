/* For LD_PRELOAD: a file system that refuses every lock, with the error number in $LOCK_ERROR. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>

static int refuse(void) {
    errno = atoi(getenv("LOCK_ERROR"));
    return -1;
}

int flock(int descriptor, int operation) { return refuse(); }

#define REFUSING(name)                                                                \
    int name(int descriptor, int command, ...) {                                      \
        va_list rest;                                                                 \
        va_start(rest, command);                                                      \
        void *argument = va_arg(rest, void *);                                        \
        va_end(rest);                                                                 \
        if (command == F_SETLK || command == F_SETLKW) return refuse();               \
        return ((int (*)(int, int, ...))dlsym(RTLD_NEXT, #name))(descriptor, command, argument); \
    }

REFUSING(fcntl)
REFUSING(fcntl64)

/*
 * glibc_x86_64.h - binds the functions that glibc 2.32 and 2.34 moved into libc to their old
 * versions, so that the library loads in images as old as glibc 2.28. Every file is built with it.
 */
#ifndef LOCKSTEP_INJECT_GLIBC_X86_64_H
#define LOCKSTEP_INJECT_GLIBC_X86_64_H

#define OLDEST_VERSION(name) __asm__(".symver " #name ", " #name "@GLIBC_2.2.5")

OLDEST_VERSION(dlerror);
OLDEST_VERSION(dlopen);
OLDEST_VERSION(dlsym);
OLDEST_VERSION(pthread_create);
OLDEST_VERSION(pthread_detach);
OLDEST_VERSION(pthread_mutex_trylock);
OLDEST_VERSION(pthread_sigmask);

#endif

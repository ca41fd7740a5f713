/* version.h - the release that all programs report. */
#ifndef LOCKSTEP_VERSION_H
#define LOCKSTEP_VERSION_H

#define LOCKSTEP_VERSION "0.1.0"

#endif

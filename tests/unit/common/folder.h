/* folder.h - a temporary folder for one test. */
#ifndef LOCKSTEP_TESTS_FOLDER_H
#define LOCKSTEP_TESTS_FOLDER_H

char *folder__new(void);       /* returns its path; aborts on failure */
void folder__free(char *path); /* removes it and all that it holds */

#endif

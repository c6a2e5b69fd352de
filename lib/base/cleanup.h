/* Scope-bound ownership: a variable marked AUTO is released on every way out of its block. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define UNUSED __attribute__((unused))

/*
 * For the functions of a tick. It starts with cold caches, so it costs by the pages that it
 * touches, and the linker puts these side by side.
 */
#define HOT __attribute__((hot))

/* DEFINE_AUTO(evlist, evlist_free) allows `AUTO(evlist) list = NULL;`. */
#define DEFINE_AUTO(tag, release)                                                                  \
	static inline void tag##_auto(struct tag **pointer)                                        \
	{                                                                                          \
		release(*pointer);                                                                 \
	}
#define AUTO(tag) __attribute__((cleanup(tag##_auto))) struct tag *

/*
 * For an object that lives on the stack: `AUTO_CLEAR(buffer) text = { 0 };` calls buffer_clear().
 */
#define AUTO_CLEAR(tag) __attribute__((cleanup(tag##_clear))) struct tag

#define AUTO_FREE __attribute__((cleanup(auto_free)))
#define AUTO_CLOSE __attribute__((cleanup(auto_close)))
#define AUTO_FCLOSE __attribute__((cleanup(auto_fclose)))
#define AUTO_CLOSEDIR __attribute__((cleanup(auto_closedir)))

/* Move ownership out of a variable. */
#define TAKE_PTR(variable) TAKE(variable, NULL)
#define TAKE_FD(variable) TAKE(variable, -1)
#define TAKE(variable, empty)                                                                      \
	({                                                                                         \
		__typeof__(variable) taken_ = (variable);                                          \
		(variable) = (empty);                                                              \
		taken_;                                                                            \
	})

static inline void auto_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void auto_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void auto_fclose(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void auto_closedir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

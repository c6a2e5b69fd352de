/*
 * uthash and utlist, set up so that running out of memory fails the insertion instead of ending the
 * process. Include this, never <uthash.h>.
 */
#pragma once

#define HASH_NONFATAL_OOM 1

#include <uthash.h>
#include <utlist.h>

/* After HASH_ADD through the handle `hh`: whether the element is in the table. */
#define HASH_ADDED(element) ((element)->hh.tbl != NULL)

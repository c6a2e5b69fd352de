/* The mistakes of a config in the log, each with its file and line as journal fields. */
#pragma once

#include "config/problem.h"

void problem_log(const struct problem_list *problems);

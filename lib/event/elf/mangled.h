/* C++ and Rust functions, named as in their source: app::hit for _ZN3app3hitEv. */
#pragma once

#include <stdbool.h>

/* Whether the symbol is that function, with any parameters, or a compiler's copy of it. */
bool mangled_is(const char *symbol, const char *name);

/* Whether the symbol is of some function whose name ends as that one does. */
bool mangled_resembles(const char *symbol, const char *name);

/* The methods of io.counterd that a saved history can answer. Their userdata is a struct saved. */
#pragma once

#include "varlink/config.h"

extern const struct varlink_interface file_interface;

/* The methods that stream samples. The manager and the channels must outlive the calls. */
#pragma once

#include "api/channel.h"

void subscribe_live(struct varlink_call *call, const struct manager *manager,
                    struct channel_table *channels);

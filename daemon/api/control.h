/* The privileged methods. The manager must outlive the calls. */
#pragma once

#include "api/reply.h"

/* Enable and Disable. */
void control_switch(struct varlink_call *call, struct manager *manager, bool enabled);
void control_pause(struct varlink_call *call, struct manager *manager);
void control_reload(struct varlink_call *call, struct manager *manager);

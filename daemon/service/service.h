/* The daemon's dealings with systemd. All of it does no harm when there is no systemd. */
#pragma once

#include "manager.h"

struct service;

/*
 * Sends ready and status notices, feeds the watchdog from the loop, writes alerts to the journal,
 * and refuses a reload that needs a dropped capability.
 */
int service_new(struct manager *manager, struct service **ret);

/* Says that the daemon is stopping. */
void service_free(struct service *service);
DEFINE_AUTO(service, service_free)

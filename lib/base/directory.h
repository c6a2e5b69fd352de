/* Where the system's config and presets are. */
#pragma once

/* $COUNTERD_CONFIG_DIR, or the folder chosen at build time. */
const char *config_directory(void);

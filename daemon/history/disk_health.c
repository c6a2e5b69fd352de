#include "history/disk_health.h"

#include <stdbool.h>
#include <string.h>

#include "service/log.h"

const char *disk_state_name(enum disk_state state)
{
	static const char *const names[] = {
		[DISK_OFF] = "off",
		[DISK_OPENING] = "opening",
		[DISK_STORING] = "storing",
		[DISK_FULL] = "full",
		[DISK_READ_ONLY] = "read-only",
		[DISK_HANGING] = "hanging",
		[DISK_FAILED] = "failed",
	};

	return names[state];
}

void disk_health_reset(struct disk_health *health, const char *folder)
{
	*health = (struct disk_health){ folder ? DISK_OPENING : DISK_OFF };
	if (!folder)
		error_format(&health->reason, DISK_OFF_REASON);
}

static void change(struct disk_health *health, const char *folder, enum disk_state state)
{
	enum disk_state before = TAKE(health->state, state);

	if (state == before || (state == DISK_STORING && before == DISK_OPENING))
		return;
	if (state == DISK_STORING)
		log_fields(LOG_NOTICE,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_RESUMED, "COUNTERD_STORE",
		                      folder),
		           "history is being stored in %s again", folder);
	else
		log_fields(LOG_ERR,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_STOPPED, "COUNTERD_STORE",
		                      folder, "COUNTERD_STORE_STATE", disk_state_name(state)),
		           "history is not being stored, and waits in memory: %s",
		           health->reason.message);
}

/* The unit's sandbox makes every folder but its own look read-only, or hides it. */
static bool is_sandboxed(const char *folder)
{
	const char *own = getenv("STATE_DIRECTORY");
	size_t length = own ? strcspn(own, ":") : 0;

	return own && (strncmp(folder, own, length) != 0 || !strchr("/", folder[length]));
}

void disk_health_note_commit(struct disk_health *health, const char *folder, int r,
                             const struct error *error)
{
	struct error *reason = &health->reason;
	enum disk_state state = r >= 0                  ? DISK_STORING
	                        : disk_error_is_full(r) ? DISK_FULL
	                        : r == -EROFS           ? DISK_READ_ONLY
	                                                : DISK_FAILED;

	error_format(reason, "%s", r < 0 ? error->message : "");
	if (state == DISK_FULL)
		error_format(reason, "%s; make room, or lower store-max", error->message);
	else if ((r == -EROFS || r == -ENOENT) && is_sandboxed(folder))
		error_format(reason, "%s; under systemd, a store elsewhere needs ReadWritePaths=%s",
		             error->message, folder);
	else if (r == -EACCES)
		error_format(reason,
		             "%s; the folder must belong to uid %u, since the daemon does not "
		             "override permissions",
		             error->message, (unsigned)geteuid());
	change(health, folder, state);
}

void disk_health_note_hang(struct disk_health *health, const char *folder)
{
	error_format(&health->reason, "the disk of %s has not answered for over %d s", folder,
	             DISK_HANG_SECONDS);
	change(health, folder, DISK_HANGING);
}

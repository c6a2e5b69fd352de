#include "problem_log.h"

#include "service/log.h"
#include "service/message_id.h"

void problem_log(const struct problem_list *problems)
{
	for (size_t i = 0; i < problems->count; i++) {
		const struct problem *problem = &problems->problems[i];
		AUTO_CLEAR(buffer) text = { 0 };
		char line[16];

		snprintf(line, sizeof(line), "%u", problem->line);
		problem_format(problem, &text);
		log_fields(LOG_ERR,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_CONFIG_PROBLEM, "COUNTERD_FILE",
		                      problem->file, "COUNTERD_LINE", line),
		           "%s", buffer_string(&text) ?: problem->message);
	}
}

#include "varlink/dispatch.h"

#include "varlink/connection.h"

#define SERVICE "org.varlink.service"

static const struct varlink_interface service;

/* Ends the call if there is none. */
static const struct varlink_interface *find_interface(struct varlink_call *call, const char *name,
                                                      size_t length)
{
	const struct varlink_interface *known[] = { call->connection->pool->config.interface,
		                                    &service };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (strlen(known[i]->name) == length && memcmp(known[i]->name, name, length) == 0)
			return known[i];
	varlink_call_error(call, SERVICE ".InterfaceNotFound",
	                   json_pack("{s:s%}", "interface", name, length));
	return NULL;
}

/* Likewise. */
static const struct varlink_method *find_method(struct varlink_call *call, const char *name)
{
	const char *dot = strrchr(name, '.');

	if (dot) {
		const struct varlink_interface *interface =
		        find_interface(call, name, (size_t)(dot - name));

		if (!interface)
			return NULL;
		for (const struct varlink_method *m = interface->methods; m->name; m++)
			if (strcmp(m->name, dot + 1) == 0)
				return m;
	}
	varlink_call_error(call, SERVICE ".MethodNotFound", json_pack("{s:s}", "method", name));
	return NULL;
}

void varlink_dispatch(struct varlink_call *call, const struct varlink_request *request)
{
	const struct varlink_method *method = find_method(call, request->method);
	const char *invalid;

	if (!method)
		return;
	/* No method takes over the connection, and only an error tells the client so. */
	invalid = request->upgrade ? "upgrade" : varlink_request_check(request, method->fields);
	if (method->privileged && !call->connection->user->privileged)
		varlink_call_error(call, SERVICE ".PermissionDenied", json_object());
	else if (invalid)
		varlink_call_invalid(call, invalid);
	else if (method->streams && !call->more)
		varlink_call_error(call, SERVICE ".ExpectedMore", json_object());
	else
		method->handler(call, call->connection->pool->config.userdata);
}

static void get_info(struct varlink_call *call, UNUSED void *userdata)
{
	const struct varlink_config *config = &call->connection->pool->config;
	json_t *info = json_pack("{s:s,s:s,s:s,s:s,s:[s,s]}", "vendor", config->vendor, "product",
	                         config->product, "version", config->version, "url", config->url,
	                         "interfaces", config->interface->name, SERVICE);

	varlink_call_reply(call, info, false);
}

static void get_interface_description(struct varlink_call *call, UNUSED void *userdata)
{
	const char *name = varlink_call_string(call, "interface");
	const struct varlink_interface *interface = find_interface(call, name, strlen(name));

	if (interface)
		varlink_call_reply(call, json_pack("{s:s}", "description", interface->description),
		                   false);
}

static const struct varlink_field description_fields[] = {
	{ "interface", JSON_STRING, .required = true },
	{ 0 },
};

static const struct varlink_method service_methods[] = {
	{ "GetInfo", get_info },
	{ "GetInterfaceDescription", get_interface_description, description_fields },
	{ 0 },
};

static const struct varlink_interface service = {
	.name = SERVICE,
	.methods = service_methods,
	.description =
	        "# What every Varlink service answers, and the errors of any method.\n"
	        "interface " SERVICE "\n"
	        "\n"
	        "method GetInfo() -> (\n"
	        "  vendor: string,\n"
	        "  product: string,\n"
	        "  version: string,\n"
	        "  url: string,\n"
	        "  interfaces: []string\n"
	        ")\n"
	        "\n"
	        "method GetInterfaceDescription(interface: string) -> (description: string)\n"
	        "\n"
	        "error InterfaceNotFound (interface: string)\n"
	        "error MethodNotFound (method: string)\n"
	        "error MethodNotImplemented (method: string)\n"
	        "error InvalidParameter (parameter: string)\n"
	        "error PermissionDenied ()\n"
	        "error ExpectedMore ()\n"
	        "error ExpectedUpgrade ()\n",
};

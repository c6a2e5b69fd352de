#include "event/key_names.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/text.h"
#include "event/kernel_enums.h"
#include "event/print_format.h"

/* The kernel's own dev_t, which is not that of stat(). */
#define MINOR_BITS 20
/* Further devices are looked up each time. */
#define DEVICE_CACHE_LIMIT 1024

static const struct {
	uint32_t number;
	const char *name;
} syscall_names[] = {
#include "syscall-names.h"
};

enum key_style {
	KEY_DECIMAL,
	KEY_HEX,
	KEY_SYSCALL,
	KEY_DEVICE,
	KEY_TEXT,
	KEY_IPV4,
	KEY_IPV6,
	KEY_SOCKET_ADDRESS,
};

struct device {
	uint64_t number;
	char name[64];
};

struct key_names {
	struct tracepoint_field field;
	/* For a value that `symbols` does not name. */
	enum key_style style;
	struct print_symbols symbols;

	char *sysfs;
	struct device *devices;
	size_t n_devices, devices_capacity;
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static enum key_style style_of(const struct tracepoint_format *format,
                               const struct format_field *key)
{
	const struct tracepoint_field *field = &key->field;
	const char *conversion = print_format_conversion(format->print, field->name);
	bool address = starts_with(conversion, "pI") || starts_with(conversion, "pi");

	if (field->type == FIELD_STRING)
		return KEY_TEXT;
	if (address && conversion[2] == '4' && field->size == sizeof(struct in_addr))
		return KEY_IPV4;
	if (field->storage == FIELD_ARRAY) {
		if (address && conversion[2] == '6' && field->size == sizeof(struct in6_addr))
			return KEY_IPV6;
		return address && conversion[2] == 'S' && field->size >= sizeof(struct sockaddr_in6)
		               ? KEY_SOCKET_ADDRESS
		               : KEY_HEX;
	}
	if (strcmp(field->name, "__syscall_nr") == 0 ||
	    (strcmp(field->name, "id") == 0 && starts_with(format->name, "raw_syscalls:")))
		return KEY_SYSCALL;
	if (strcmp(key->type, "dev_t") == 0)
		return KEY_DEVICE;
	return strchr(key->type, '*') || *conversion == 'p' ? KEY_HEX : KEY_DECIMAL;
}

int key_names_new(const char *sysfs, const struct tracepoint_format *format,
                  const struct format_field *key, struct key_names **ret)
{
	AUTO_CLEAR(kernel_enums) enums = { sysfs, format->name };
	AUTO(key_names) names = malloc(sizeof(*names));

	if (!names)
		return -ENOMEM;
	*names = (struct key_names){ key->field, style_of(format, key), .sysfs = strdup(sysfs) };
	if (!names->sysfs ||
	    print_symbols_read(&names->symbols, format->print, key->field.name, kernel_enums_lookup,
	                       &enums) < 0 ||
	    enums.no_memory)
		return -ENOMEM;
	*ret = TAKE_PTR(names);
	return 0;
}

void key_names_free(struct key_names *names)
{
	if (!names)
		return;
	print_symbols_clear(&names->symbols);
	free(names->devices);
	free(names->sysfs);
	free(names);
}

int key_names_find_syscall(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(syscall_names); i++)
		if (strcmp(syscall_names[i].name, name) == 0)
			return (int)syscall_names[i].number;
	return -1;
}

bool key_names_are_syscalls(const struct key_names *names)
{
	return names->style == KEY_SYSCALL;
}

/* Appends text as valid UTF-8. Returns false, with the part that fits, if it is too long. */
static bool append(char *buffer, size_t size, const char *text)
{
	size_t used = strlen(buffer);

	while (*text) {
		size_t length = text_decode(text, NULL);

		if (used + (length ?: strlen("\\xff")) >= size)
			return false;
		if (length == 0)
			used += (size_t)sprintf(buffer + used, "\\x%02x", (unsigned char)*text++);
		memcpy(buffer + used, text, length);
		used += length;
		text += length;
		buffer[used] = '\0';
	}
	return true;
}

static const char *name_syscall(uint64_t key, char buffer[KEY_NAME_SIZE])
{
	for (size_t i = 0; i < ARRAY_SIZE(syscall_names); i++)
		if (syscall_names[i].number == key)
			return syscall_names[i].name;
	if (key >> 32 == KEY_COMPAT_SYSCALL >> 32)
		sprintf(buffer, "compat_%" PRIu32, (uint32_t)key);
	else
		sprintf(buffer, "%" PRId64, (int64_t)key);
	return buffer;
}

static struct device look_up_device(const char *sysfs, uint64_t number)
{
	struct device device = { number }, named = { number };
	char path[PATH_MAX], target[PATH_MAX];
	ssize_t length;

	sprintf(device.name, "%" PRIu64 ":%" PRIu64, number >> MINOR_BITS,
	        number & ((1U << MINOR_BITS) - 1));
	snprintf(path, sizeof(path), "%s/dev/block/%s", sysfs, device.name);
	length = readlink(path, target, sizeof(target) - 1);
	target[MAX(length, 0)] = '\0';
	return append(named.name, sizeof(named.name), basename(target)) && *named.name ? named
	                                                                               : device;
}

/* The cache also keeps a part's name the same after its device has gone. */
static const char *name_device(struct key_names *names, uint64_t key, char buffer[KEY_NAME_SIZE])
{
	struct device device;

	for (size_t i = 0; i < names->n_devices; i++)
		if (names->devices[i].number == key)
			return memcpy(buffer, names->devices[i].name, sizeof(device.name));
	device = look_up_device(names->sysfs, key);
	if (names->n_devices < DEVICE_CACHE_LIMIT &&
	    ARRAY_RESERVE(names->devices, names->devices_capacity, names->n_devices + 1) == 0)
		names->devices[names->n_devices++] = device;
	return memcpy(buffer, device.name, sizeof(device.name));
}

/* The bits that the field has. A table may spell -1 in fewer or more. */
static uint64_t field_bits(const struct key_names *names, uint64_t value)
{
	return names->field.size < 8 ? value & ((UINT64_C(1) << 8 * names->field.size) - 1) : value;
}

static bool name_symbol(const struct key_names *names, uint64_t key, char buffer[KEY_NAME_SIZE])
{
	const struct print_symbols *table = &names->symbols;

	*buffer = '\0';
	for (size_t i = 0; i < table->count; i++)
		if (field_bits(names, table->symbols[i].value) == field_bits(names, key))
			return append(buffer, KEY_NAME_SIZE, table->symbols[i].name);
	return false;
}

/* In the table's order, as the kernel does: GFP_KERNEL comes before the bits that it is made of. */
static const char *name_flags(const struct key_names *names, uint64_t key,
                              char buffer[KEY_NAME_SIZE])
{
	const struct print_symbols *table = &names->symbols;
	const size_t room = KEY_NAME_SIZE - sizeof("|0x0123456789abcdef");
	uint64_t rest = field_bits(names, key);
	size_t used = 0;

	*buffer = '\0';
	for (size_t i = 0; i < table->count; i++) {
		uint64_t mask = field_bits(names, table->symbols[i].value);

		if (mask == 0 || (rest & mask) != mask)
			continue;
		if (append(buffer, room, used ? "|" : "") &&
		    append(buffer, room, table->symbols[i].name)) {
			rest &= ~mask;
			used = strlen(buffer);
		}
		buffer[used] = '\0';
	}
	if (rest || used == 0)
		sprintf(buffer + used, "%s%#" PRIx64, used ? "|" : "", rest);
	return buffer;
}

const char *key_names_of_number(struct key_names *names, uint64_t key, char buffer[KEY_NAME_SIZE])
{
	if (name_symbol(names, key, buffer))
		return buffer;
	if (names->symbols.flags)
		return name_flags(names, key, buffer);
	switch (names->style) {
	case KEY_SYSCALL:
		return name_syscall(key, buffer);
	case KEY_DEVICE:
		return name_device(names, key, buffer);
	case KEY_IPV4:
		return inet_ntop(AF_INET, &(uint32_t){ (uint32_t)key }, buffer, KEY_NAME_SIZE);
	case KEY_HEX:
		sprintf(buffer, "0x%" PRIx64, field_bits(names, key));
		return buffer;
	default:
		sprintf(buffer, names->field.type == FIELD_SIGNED ? "%" PRId64 : "%" PRIu64, key);
		return buffer;
	}
}

static bool name_socket_address(const char *bytes, char buffer[KEY_NAME_SIZE])
{
	char address[INET6_ADDRSTRLEN];
	struct sockaddr_in6 v6;
	struct sockaddr_in v4;

	memcpy(&v4, bytes, sizeof(v4));
	memcpy(&v6, bytes, sizeof(v6));
	if (v4.sin_family == AF_INET)
		sprintf(buffer, "%s:%u", inet_ntop(AF_INET, &v4.sin_addr, address, sizeof(address)),
		        ntohs(v4.sin_port));
	else if (v6.sin6_family == AF_INET6)
		sprintf(buffer, "[%s]:%u",
		        inet_ntop(AF_INET6, &v6.sin6_addr, address, sizeof(address)),
		        ntohs(v6.sin6_port));
	return v4.sin_family == AF_INET || v6.sin6_family == AF_INET6;
}

const char *key_names_of_bytes(const struct key_names *names, const char *bytes,
                               char buffer[KEY_NAME_SIZE])
{
	*buffer = '\0';
	if (names->style == KEY_TEXT) {
		append(buffer, KEY_NAME_SIZE, bytes);
		return buffer;
	}
	if (names->style == KEY_IPV4 || names->style == KEY_IPV6)
		return inet_ntop(names->style == KEY_IPV4 ? AF_INET : AF_INET6, bytes, buffer,
		                 KEY_NAME_SIZE);
	if (names->style == KEY_SOCKET_ADDRESS && name_socket_address(bytes, buffer))
		return buffer;
	for (size_t i = 0; i < MIN(names->field.size, KEY_TEXT_SIZE); i++)
		sprintf(buffer + 2 * i, "%02x", (unsigned char)bytes[i]);
	return buffer;
}

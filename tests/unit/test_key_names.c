#include "support/test.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "build-config.h"
#include "event/key_names.h"

/* For the field `x` of raw_syscalls:a, declared as in "int x". */
static struct key_names *make_in(const char *sysfs, const char *declaration, unsigned size,
                                 const char *print)
{
	AUTO_CLEAR(tracepoint_format) format = { 0 };
	AUTO_CLEAR(buffer) text = { 0 };
	struct key_names *names = NULL;

	buffer_printf(&text, "\tfield:%s;\toffset:8;\tsize:%u;\tsigned:%d;\n\nprint fmt: %s\n",
	              declaration, size, strncmp(declaration, "int ", 4) == 0, print);
	assert_ok(tracepoint_format_parse(&format, "raw_syscalls:a", buffer_string(&text)));
	assert_ok(key_names_new(sysfs, &format, format.fields, &names));
	return names;
}

static struct key_names *make(const char *declaration, unsigned size, const char *print)
{
	return make_in("/nonexistent", declaration, size, print);
}

#define assert_number(names, key, name)                                                            \
	assert_string_equal(                                                                       \
	        key_names_of_number(names, (uint64_t)(key), (char[KEY_NAME_SIZE]){ "junk" }),      \
	        name)
#define assert_bytes(names, bytes, name)                                                           \
	assert_string_equal(                                                                       \
	        key_names_of_bytes(names, (const char *)(bytes), (char[KEY_NAME_SIZE]){ "junk" }), \
	        name)

static void test_numbers(UNUSED void **state)
{
	AUTO(key_names) small = make("int x", 4, "\"%x\", REC->x");
	AUTO(key_names) large = make("u64 x", 8, "\"%p %d\", REC->xx, REC->x");
	AUTO(key_names) pointer = make("struct page * x", 8, "");
	AUTO(key_names) code = make("u64 x", 8, "\"%% %*d %pS\", 2, f(1, \",\"), (void *)REC->x");

	assert_number(small, -11, "-11");
	assert_number(large, UINT64_MAX, "18446744073709551615");
	assert_number(pointer, 0, "0x0");
	assert_number(code, 0xffffffff81000000, "0xffffffff81000000");
	assert_false(key_names_are_syscalls(small));
}

static void test_system_calls(UNUSED void **state)
{
	AUTO(key_names) raw = make("long id", 8, "");
	AUTO(key_names) own = make("int __syscall_nr", 4, "");

	assert_true(key_names_are_syscalls(raw) && key_names_are_syscalls(own));
	assert_number(raw, SYS_read, "read");
	assert_number(raw, SYS_perf_event_open, "perf_event_open");
	assert_number(own, SYS_getppid, "getppid");
	assert_number(raw, 99999, "99999");
	assert_number(raw, -1, "-1");
	assert_number(raw, KEY_COMPAT_SYSCALL | 64, "compat_64");
}

static void test_devices(UNUSED void **state)
{
	char sysfs[] = "/tmp/counterd-test-XXXXXX";
	AUTO_CLOSE int fd = open(mkdtemp(sysfs), O_DIRECTORY);
	AUTO(key_names) names = make_in(sysfs, "dev_t x", 4, "");

	assert_ok(mkdirat(fd, "dev", 0700) ?: mkdirat(fd, "dev/block", 0700));
	assert_ok(symlinkat("../../devices/pci0/nvme0n1", fd, "dev/block/259:70000"));
	assert_number(names, 259 << 20 | 70000, "nvme0n1");
	assert_ok(unlinkat(fd, "dev/block/259:70000", 0));
	assert_ok(unlinkat(fd, "dev/block", AT_REMOVEDIR) ?: unlinkat(fd, "dev", AT_REMOVEDIR));
	assert_ok(rmdir(sysfs));

	/* More than the cache holds. */
	for (unsigned minor = 0; minor < 1100; minor++) {
		char name[16];

		snprintf(name, sizeof(name), "8:%u", minor);
		assert_number(names, 8 << 20 | minor, name);
	}
	assert_number(names, 259 << 20 | 70000, "nvme0n1");
}

static void test_symbols(UNUSED void **state)
{
	AUTO(key_names)
	names = make("int x", 4,
	             "\"%s %s %s\", __print_symbolic(REC->xy, { 1, \"of another\" }), "
	             "__print_symbolic((REC->x) >> 4, { 1, \"shifted\" }), "
	             "__print_symbolic((int)(REC->x), { 1, \"ONE\" }, { UNKNOWN, \"LOST\" }, "
	             "{ -5, \"E\" \"IO\" }, { 0xfffffffe, \"a,}\" }, { (1 + 2) * 3 << 1 | 1UL, "
	             "\"19\\\"\" }, "
	             "{ (u8) -3, \"CAST\" }, { 1 / 0, \"BAD\" }, { -1, ((void *)0) })");

	assert_number(names, 1, "ONE");
	assert_number(names, -5, "EIO");
	assert_number(names, -2, "a,}");
	assert_number(names, 19, "19\\\"");
	assert_number(names, -3, "CAST");
	assert_number(names, 0, "0");
	assert_number(names, -1, "-1");
}

static void test_two_tables_for_one_field_give_no_names(UNUSED void **state)
{
	AUTO(key_names)
	names = make("int x", 4,
	             "REC->isa ? __print_symbolic(REC->x, { 1, \"INTEL\" }) : "
	             "__print_symbolic(REC->x, { 1, \"AMD\" })");

	assert_number(names, 1, "1");
}

static void test_flags(UNUSED void **state)
{
	AUTO(key_names)
	names = make("gfp_t x", 4,
	             "\"%s\", (REC->x) ? __print_flags(REC->x & (8 - 1), \"|\", "
	             "{( unsigned long)((( gfp_t)7) & ~(( gfp_t)(((1UL)) << (2)))), \"BOTH\"}, "
	             "{ 1, \"A\" }, { 2, \"B\" }, { 4, \"C\" }) : \"none\"");

	assert_number(names, 0, "none");
	assert_number(names, 2, "B");
	assert_number(names, 5, "A|C");
	assert_number(names, 7, "BOTH|C");
	assert_number(names, 0x31, "A|0x30");
	assert_number(names, 0x100, "0x100");
}

static void test_flags_that_do_not_fit_stay_a_number(UNUSED void **state)
{
	AUTO_CLEAR(buffer) print = { 0 };
	AUTO(key_names) names = NULL;
	char name[KEY_NAME_SIZE];

	buffer_printf(&print, "__print_flags(REC->x, \"|\", { 1, \"%0500d\" }, { 2, \"%0500d\" })",
	              1, 2);
	names = make("u64 x", 8, buffer_string(&print));
	assert_string_equal(key_names_of_number(names, 3, name) + 499, "1|0x2");
}

static void test_constants_come_from_btf(UNUSED void **state)
{
	struct key_names *names;

	if (!HAVE_BPF || access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		skip_because("needs libbpf and the kernel's BTF");
	names = make_in("/sys", "int x", 4,
	                "__print_symbolic(REC->x, { TCP_LISTEN, \"LISTEN\" }, "
	                "{ (1 << TCP_CLOSE) - 1, \"MASK\" }, { TCP_LIST, \"NONE\" })");
	assert_number(names, 10, "LISTEN");
	assert_number(names, 127, "MASK");
	assert_number(names, 0, "0");
	key_names_free(names);
}

static void test_text(UNUSED void **state)
{
	AUTO(key_names) names = make("__data_loc char[] x", 4, "");
	char worst[KEY_TEXT_SIZE] = "", name[KEY_NAME_SIZE];

	assert_bytes(names, "", "");
	assert_bytes(names, "caf\xc3\xa9\n\xc3", "caf\xc3\xa9\n\\xc3");
	memset(worst, 0xff, sizeof(worst) - 1);
	assert_int_equal(strlen(key_names_of_bytes(names, worst, name)), 4 * (sizeof(worst) - 1));
}

static void test_arrays_and_addresses(UNUSED void **state)
{
	AUTO(key_names) plain = make("u8 x[4]", 4, "\"%pI4\", REC->y");
	AUTO(key_names) v4 = make("__u8 x[4]", 4, "\"%hu %pI4\", REC->port, REC->x");
	AUTO(key_names) word = make("__be32 x", 4, "\"%pI4\", &REC->x");
	AUTO(key_names) v6 = make("__u8 x[16]", 16, "\"%pI6c\", REC->x");
	AUTO(key_names)
	either = make("__u8 x[sizeof(struct sockaddr_in6)]", 28, "\"%pISpc\", REC->x");
	struct sockaddr_in6 six = { AF_INET6, htons(443), .sin6_addr = in6addr_loopback };
	struct sockaddr_in four[2] = { { AF_INET, htons(80), { htonl(INADDR_LOOPBACK) } } };

	assert_bytes(plain, "\x0a\x00\x00\xff", "0a0000ff");
	assert_bytes(v4, "\x0a\x00\x00\xff", "10.0.0.255");
	assert_number(word, htonl(INADDR_LOOPBACK), "127.0.0.1");
	assert_bytes(v6, &in6addr_loopback, "::1");
	assert_bytes(either, four, "127.0.0.1:80");
	assert_bytes(either, &six, "[::1]:443");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_numbers),
		cmocka_unit_test(test_system_calls),
		cmocka_unit_test(test_devices),
		cmocka_unit_test(test_symbols),
		cmocka_unit_test(test_two_tables_for_one_field_give_no_names),
		cmocka_unit_test(test_flags),
		cmocka_unit_test(test_flags_that_do_not_fit_stay_a_number),
		cmocka_unit_test(test_constants_come_from_btf),
		cmocka_unit_test(test_text),
		cmocka_unit_test(test_arrays_and_addresses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

# The daemon, with calls that can be made to fail one at a time.
wrapped = [
  'malloc', 'calloc', 'realloc', 'reallocarray', 'strdup', 'strndup', 'asprintf', 'vasprintf',
  'open64', 'openat64', 'opendir', 'fopen64', 'fcntl64', 'ioctl', 'syscall', 'socket', 'socketpair',
  'eventfd', 'timerfd_create', 'inotify_init1', 'inotify_add_watch', 'memfd_create', 'ftruncate64',
  'mmap64', 'sendmsg', 'pthread_create', 'clock_gettime', 'json_loadb',
]
wrap_arguments = []
foreach name : wrapped
  wrap_arguments += '-Wl,--wrap=' + name
endforeach

executable(
  'counterd',
  'inject.c',
  objects: counterd.extract_all_objects(recursive: false),
  dependencies: dep_daemon,
  link_args: wrap_arguments,
)

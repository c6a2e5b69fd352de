# Counts must be exact, so: no sanitizer, no lazy binding, and the same addresses in every run.
workload_options = {
  'c_args': ['-fno-sanitize=all'],
  'link_args': ['-fno-sanitize=all', '-Wl,-z,now', '-no-pie'],
  'override_options': ['b_sanitize=none', 'b_pie=false'],
  'dependencies': dep_threads,
}

executable(
  'workload',
  'main.c', 'actions.c', 'tasks.c', 'churn.c', 'hold.c', 'fields.c', 'busy.c', 'disk.c', 'network.c',
  kwargs: workload_options,
)

# Each file in programs/ is a program of its own.
foreach name : ['hide_tracepoint', 'libc_calls', 'with_pid']
  executable(name, 'programs' / name + '.c', kwargs: workload_options)
endforeach

# The daemon, with checks that what a tick passes over has really not changed.
audited = ['readout_fill', 'sample_builder_fill', 'store_update']
if have_bpf
  audited += 'binding_table_collect'
endif
audit_arguments = []
foreach name : audited
  audit_arguments += '-Wl,--wrap=' + name
endforeach

executable(
  'counterd',
  'rows.c',
  'state.c',
  have_bpf ? ['bindings.c'] : [],
  objects: counterd.extract_all_objects(recursive: false),
  dependencies: dep_daemon,
  link_args: audit_arguments,
)

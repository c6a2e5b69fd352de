presets = files(
  'presets/bandwidth.conf',
  'presets/branch.conf',
  'presets/cache.conf',
  'presets/cpi.conf',
  'presets/disk.conf',
  'presets/io.conf',
  'presets/ipc.conf',
  'presets/memory.conf',
  'presets/miss-bandwidth.conf',
  'presets/network.conf',
  'presets/power.conf',
  'presets/pressure.conf',
  'presets/scheduler.conf',
  'presets/syscalls.conf',
  'presets/system.conf',
  'presets/tlb.conf',
  'presets/topdown.conf',
  'presets/topdown-level1.conf',
  'presets/topdown-level2.conf',
  'presets/waiting.conf',
)

# Built in as well, so that a binary finds them before it is installed.
shipped_presets = custom_target(
  'shipped-presets',
  input: [quote_sed, presets],
  output: 'shipped-presets.h',
  command: [find_program('embed.sh'), '@INPUT@'],
  capture: true,
)

install_data(presets, install_dir: preset_dir)
install_data('counterd.conf', install_dir: config_dir)
# install_emptydir() needs meson 0.60.
meson.add_install_script('sh', '-c', 'install -d "${DESTDIR:-}$0"', config_dir / 'conf.d')

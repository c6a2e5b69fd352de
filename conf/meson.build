preset_files = []
shipped_presets = []
foreach name : ['branch', 'cache', 'io', 'ipc', 'memory', 'power', 'scheduler', 'system', 'tlb']
  path = 'presets' / name + '.conf'
  preset_files += path
  text = fs.read(path).replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  shipped_presets += '{ "@0@", "@1@" }'.format(name, text)
endforeach

# Built in as well, so that a binary finds them before it is installed.
configure_file(
  output: 'shipped-presets.h',
  configuration: {'SHIPPED_PRESETS': ', '.join(shipped_presets)},
)

install_data(preset_files, install_dir: preset_dir)
install_data('counterd.conf', install_dir: config_dir)
install_emptydir(config_dir / 'conf.d')

foreach name : ['drain', 'floor', 'pingpong', 'spawn']
  executable(name, name + '.c', override_options: ['b_sanitize=none'])
endforeach

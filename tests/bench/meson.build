foreach name : ['drain', 'floor', 'pingpong']
  executable(name, name + '.c', override_options: ['b_sanitize=none'])
endforeach

executable('watch', 'watch.c', dependencies: dep_libcounterd)

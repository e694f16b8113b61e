brume_tests(base)

brume_tests(families LINKS brume_families)

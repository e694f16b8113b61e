brume_tests(families SHARDS 3 LINKS brume_families)

brume_tests(storage LINKS brume_storage)

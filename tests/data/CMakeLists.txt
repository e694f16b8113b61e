brume_tests(data LINKS brume_data)

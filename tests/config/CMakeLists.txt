brume_tests(config LINKS brume_config)

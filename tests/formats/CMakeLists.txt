brume_tests(formats LINKS brume_formats)

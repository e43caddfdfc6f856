hlod_add_test(support_test SOURCES support_test.cc LIBRARIES hlod_support)
